import functools

import torch
import torch.nn as nn

torch.manual_seed(42)


def line(step, value):
    return "step %d: %.4f" % (step, value.item())


def train(model, steps, queue):
    opt = torch.optim.NAdam(model.parameters(), lr=0.01)
    for step in range(steps):
        x = torch.randn(12, 4)
        loss = (model(x) - x.flip(1)).abs().mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
        queue.append(functools.partial(line, step, loss.detach()))


pending = []
mlp = nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 4))
train(mlp, 22, pending)
print("\n".join(render() for render in pending))
