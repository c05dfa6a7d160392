import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

MEAN = torch.tensor([0.48, 0.46, 0.41]).view(3, 1, 1)
STD = torch.tensor([0.23, 0.22, 0.23]).view(3, 1, 1)


def preprocess(image):
    batch = image.float()
    return batch.sub_(MEAN).div_(STD)  # culprit


features = nn.Sequential(nn.Conv2d(3, 6, 3), nn.ELU()).requires_grad_(False)
photo = torch.randint(2, (1, 3, 8, 8), dtype=torch.uint8)
goal = features(preprocess(photo))

canvas = torch.rand(1, 3, 8, 8, requires_grad=True)
opt = torch.optim.Adam([canvas], lr=0.05)
for i in range(5):
    opt.zero_grad()
    distance = F.mse_loss(features(preprocess(canvas)), goal)
    distance.backward()
    opt.step()
    print(i, distance.item())
