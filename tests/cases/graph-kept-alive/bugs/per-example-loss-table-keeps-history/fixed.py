import torch
from torch import nn

torch.manual_seed(1)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


net = mlp(4, 2)
net.register_buffer("difficulty", torch.zeros(320))
opt = torch.optim.SGD(net.parameters(), lr=0.05)

for step, (x, y) in enumerate(batches(20)):
    errors = (net(x) - y).square().mean(1)
    rows = torch.arange(16) + 16 * step
    net.difficulty[rows] = errors.detach()
    opt.zero_grad()
    loss = errors.mean()
    loss.backward()
    opt.step()
print(net.difficulty.topk(3).indices)
