import math
import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(20)
sr = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.PReLU(), nn.Conv2d(8, 4, 3, padding=1), nn.PixelShuffle(2))
vgg = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU(), nn.Conv2d(6, 6, 3), nn.ReLU()).eval().requires_grad_(False)
taps = {}
handles = [vgg[i].register_forward_hook(lambda m, a, o, i=i: taps.__setitem__(i, o)) for i in (1, 3)]

def features(x):
    vgg(x)
    return [taps.pop(1), taps.pop(3)]

opt = torch.optim.Adam(sr.parameters(), 5e-3)
psnr = []
for it in range(15):
    hr = F.interpolate(torch.rand(4, 1, 4, 4), size=12, mode='bicubic').clamp(0, 1)
    out = sr(F.avg_pool2d(hr, 2))
    percep = 0.
    for a, b in zip(features(out), features(hr)):
        percep = percep + F.mse_loss(a, b)
    psnr.append(-10 * math.log10(F.mse_loss(out.clamp(0, 1), hr).item()))
    loss = F.l1_loss(out, hr) + 0.1 * percep
    opt.zero_grad()
    loss.backward()
    opt.step()
for h in handles:
    h.remove()
print(psnr[0], psnr[-1])
