import torch
import torch.nn.functional as F


def log_spectrum(signal):
    return torch.fft.rfft(signal).abs().log1p()


def spectral_distance(estimate, reference):
    return F.l1_loss(log_spectrum(estimate), log_spectrum(reference))
