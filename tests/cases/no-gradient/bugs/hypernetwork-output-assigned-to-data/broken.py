import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(1)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


nets = nn.ModuleDict(dict(hyper=mlp(3, 8), main=nn.Linear(4, 2, bias=False), out=nn.Linear(2, 2)))
opt = torch.optim.SGD(nets.parameters(), lr=0.05)
task = torch.randn(3)


def predict(x):
    weight = nets["hyper"](task).view(2, 4)
    nets["main"].weight.data = weight  # culprit
    return nets["out"](nets["main"](x))


for x, y in batches(12):
    opt.zero_grad()
    loss = F.mse_loss(predict(x), y)
    loss.backward()
    opt.step()
