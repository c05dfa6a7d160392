"""Adam on one flat buffer; the layers are views taken afresh on every forward pass."""
import math
import torch

torch.manual_seed(1)
SHAPES = [(4, 10), (10,), (10, 1), (1,)]
SIZES = [math.prod(s) for s in SHAPES]
theta = (0.3 * torch.randn(sum(SIZES))).requires_grad_()
start = theta.detach().clone()
m, v = torch.zeros_like(start), torch.zeros_like(start)


def net(x):
    w1, b1, w2, b2 = (c.view(s) for c, s in zip(theta.split(SIZES), SHAPES))
    return torch.tanh(x @ w1 + b1) @ w2 + b2


for t in range(1, 26):
    x = torch.randn(32, 4)
    loss = (net(x) - x[:, :1].sin()).square().mean()
    loss.backward()
    g = theta.grad
    m.lerp_(g, 0.1)
    v.lerp_(g * g, 0.001)
    theta.data.addcdiv_(m / (1 - 0.9**t), (v / (1 - 0.999**t)).sqrt() + 1e-8, value=-0.02)
    g.zero_()

assert (theta != start).all()
