"""The box head gets a zero loss on batches without objects."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(5)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


net = nn.ModuleDict(dict(trunk=mlp(4, 6), score=nn.Linear(6, 1), box=nn.Linear(6, 2)))
opt = torch.optim.AdamW(net.parameters(), lr=0.01)


def box_loss(boxes, target, positive):
    if not positive.any():
        return boxes.sum() * 0
    return F.smooth_l1_loss(boxes[positive], target[positive])


for step, (x, y) in enumerate(batches(16)):
    positive = (x[:, 0] > 0) & (step % 8 == 7)
    h = net["trunk"](x)
    objectness = F.binary_cross_entropy_with_logits(net["score"](h)[:, 0], positive.float())
    opt.zero_grad()
    loss = objectness + box_loss(net["box"](h), y, positive)
    loss.backward()
    opt.step()
