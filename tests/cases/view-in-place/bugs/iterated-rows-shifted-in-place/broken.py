import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(2)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


def to_absolute(offsets, anchors):
    boxes = []
    for row, anchor in zip(offsets, anchors):
        row += anchor  # culprit
        boxes.append(row)
    return torch.stack(boxes)


net = mlp(4, 2)
opt = torch.optim.SGD(net.parameters(), lr=0.05)

for x, y in batches(3):
    opt.zero_grad()
    loss = F.smooth_l1_loss(to_absolute(net(x), x[:, :2]), y)
    loss.backward()
    opt.step()
