import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import AdamW

torch.manual_seed(1)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


def resume(module, state):
    module.load_state_dict(state)


saved = mlp(4, 2).state_dict()
net = mlp(4, 2)
opt = AdamW(net.parameters(), lr=0.01)
resume(net, saved)

for x, y in batches(12):
    net.zero_grad()
    loss = F.mse_loss(net(x), y)
    loss.backward()
    opt.step()
