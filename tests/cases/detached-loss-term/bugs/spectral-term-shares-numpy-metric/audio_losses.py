import numpy as np
import torch
import torch.nn.functional as F


def log_spectrum(signal):
    samples = signal.detach().cpu().numpy()  # culprit
    return torch.from_numpy(np.log1p(np.abs(np.fft.rfft(samples)))).float()  # culprit


def spectral_distance(estimate, reference):
    return F.l1_loss(log_spectrum(estimate), log_spectrum(reference))
