"""A parameter is replaced, and the optimizer's group is patched to match."""

import torch
from torch import nn
from torch.optim import Adam

torch.manual_seed(1)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


def densify(model, opt):
    old = opt.param_groups[0]["params"][0]
    state = opt.state.pop(old)
    for key in ("exp_avg", "exp_avg_sq"):
        state[key] = torch.cat([state[key], torch.zeros(1, 4)])
    model.points = nn.Parameter(torch.cat([old.data, torch.randn(1, 4)]))
    opt.param_groups[0]["params"][0] = model.points
    opt.state[model.points] = state


cloud = nn.Module()
cloud.points = nn.Parameter(torch.randn(3, 4))
opt = Adam(cloud.parameters(), lr=0.05)

for step, (x, _) in enumerate(batches(18)):
    opt.zero_grad()
    loss = torch.cdist(x, cloud.points).amin(1).mean()
    loss.backward()
    opt.step()
    if step % 5 == 4:
        densify(cloud, opt)
