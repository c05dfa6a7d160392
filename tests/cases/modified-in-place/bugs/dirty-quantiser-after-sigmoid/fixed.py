import torch
import torch.nn.functional as F
from torch import nn
from quant_fixed import Snap

torch.manual_seed(1)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


net = mlp(4, 2)
opt = torch.optim.AdamW(net.parameters(), lr=0.01)
history = []

for x, y in batches(3):
    level = torch.sigmoid(net(x))
    coded = Snap.apply(level.clone())
    opt.zero_grad()
    loss = F.mse_loss(coded, y)
    loss.backward()
    opt.step()
    history.append(loss.item())
