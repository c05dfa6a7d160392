import torch
import torch.nn.functional as F
from torch.optim import Adam

torch.manual_seed(0)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


def make_pose():
    scale = torch.ones(2, requires_grad=True)
    shift = torch.zeros(2, requires_grad=True).unsqueeze(0)  # culprit
    return {"scale": scale, "shift": shift}


pose = make_pose()
opt = Adam([{"params": [v], "name": k} for k, v in pose.items()], lr=0.05)

for x, y in batches(3):
    opt.zero_grad()
    loss = F.mse_loss(x[:, :2] * pose["scale"] + pose["shift"], y)
    loss.backward()
    opt.step()
