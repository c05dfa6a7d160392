import torch
from torch import nn

torch.manual_seed(6)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


def phase(spectrum):
    real, imag = spectrum.unbind(1)
    return torch.atan2(imag, real + 1e-6)


net = mlp(4, 2)
opt = torch.optim.SGD(net.parameters(), lr=0.05)

for step, (x, y) in enumerate(batches(10)):
    gain = torch.ones(16, 1)
    gain[3] = 1e-20 if step == 4 else 0.5
    opt.zero_grad()
    loss = (1 - torch.cos(phase(net(x) * gain) - y[:, 0])).mean()
    loss.backward()
    opt.step()
