import numpy as np
import torch


def magnitude(signal):
    samples = signal.detach().cpu().numpy()  # culprit
    bins = np.abs(np.fft.rfft(samples, axis=0))
    return torch.from_numpy(bins).float()  # culprit
