import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


@torch.no_grad()
def random_crop(images, size):
    top, left = torch.randint(images.size(-1) - size + 1, (2,)).tolist()
    return images[:, :, top:top + size, left:left + size].clone()


victim = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(64, 3))
victim.requires_grad_(False)
patch = torch.zeros(3, 2, 2, requires_grad=True)
optimizer = torch.optim.Adam([patch], lr=0.1)

for step in range(5):
    crops = random_crop(torch.rand(4, 3, 8, 8), 6)
    crops[:, :, :2, :2] = patch.sigmoid()
    loss = F.cross_entropy(victim(crops), torch.zeros(4, dtype=torch.long))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
