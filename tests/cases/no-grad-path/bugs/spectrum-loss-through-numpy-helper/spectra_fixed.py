import torch


def magnitude(signal):
    return torch.fft.rfft(signal, dim=0).abs()
