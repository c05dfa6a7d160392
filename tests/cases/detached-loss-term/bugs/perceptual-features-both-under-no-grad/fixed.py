import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(21)


class PerceptualLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 6, 3), nn.ReLU(True), nn.Conv2d(6, 6, 3))
        self.features.requires_grad_(False)

    def forward(self, output, target):
        with torch.no_grad():
            wanted = self.features(target)
        got = self.features(output)
        return F.l1_loss(got, wanted)


upscaler = nn.Sequential(nn.Conv2d(3, 12, 3, padding=1), nn.PixelShuffle(2))
perceptual = PerceptualLoss()
optimizer = torch.optim.Adam(upscaler.parameters(), lr=5e-3)

for step in range(9):
    sharp = torch.rand(2, 3, 10, 10)
    output = upscaler(F.avg_pool2d(sharp, 2))
    loss = F.mse_loss(output, sharp) + 0.5 * perceptual(output, sharp)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    psnr = -10 * F.mse_loss(output.detach().clamp(0, 1), sharp).log10()
    print(step, psnr.item())
