import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import SGD

torch.manual_seed(5)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


def heatmap(activation):
    image = activation.detach().numpy().copy()
    image -= image.min()
    return (100 * image).astype(np.uint8)


body, head = nn.Linear(4, 6), nn.Linear(6, 2)
opt = SGD([*body.parameters(), *head.parameters()], lr=0.05)

for x, y in batches(10):
    hidden = body(x).tanh()
    loss = F.mse_loss(head(hidden), y)
    picture = heatmap(hidden)
    opt.zero_grad()
    loss.backward()
    opt.step()
