import torch
import torch.nn.functional as F
from torch import nn

from audio_losses import spectral_distance

torch.manual_seed(0)

WEIGHTS = {"waveform": 1.0, "spectral": 0.5}


def noisy_tones(count):
    time = torch.linspace(0, 1, 64)
    clean = torch.sin(2 * torch.pi * torch.randint(2, 9, (count, 1, 1)) * time)
    return clean + 0.4 * torch.randn_like(clean), clean


denoiser = nn.Sequential(nn.Conv1d(1, 6, 7, padding=3), nn.ELU(), nn.Conv1d(6, 1, 7, padding=3))
optimizer = torch.optim.NAdam(denoiser.parameters(), lr=1e-2)

for step in range(10):
    noisy, clean = noisy_tones(6)
    estimate = denoiser(noisy)
    parts = {
        "waveform": F.l1_loss(estimate, clean),
        "spectral": spectral_distance(estimate, clean),  # culprit
    }
    optimizer.zero_grad()
    sum(WEIGHTS[key] * value for key, value in parts.items()).backward()
    optimizer.step()
    print(step, {key: round(value.item(), 3) for key, value in parts.items()})
