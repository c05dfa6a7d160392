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


def attack(net, x, y):
    adv = x.clone()
    scaled = (adv - 0.5) / 0.25  # culprit
    adv.requires_grad_()  # culprit
    (grad,) = torch.autograd.grad(F.mse_loss(net(scaled), y), adv)  # culprit
    return x + 0.03 * grad.sign()


net = mlp(4, 2)
opt = torch.optim.SGD(net.parameters(), lr=0.05)

for x, y in batches(3):
    hard = attack(net, x, y)
    opt.zero_grad()
    loss = F.mse_loss(net((hard - 0.5) / 0.25), y)
    loss.backward()
    opt.step()
