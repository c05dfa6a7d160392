"""Stacked copies are trained while the original modules stay idle."""

import copy

import torch
from torch import nn
from torch.optim import Adam
from torch.func import functional_call, stack_module_state, vmap

torch.manual_seed(6)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


members = [mlp(4, 2) for _ in range(3)]
params, buffers = stack_module_state(members)
skeleton = copy.deepcopy(members[0]).to("meta")
opt = Adam(params.values(), lr=0.01)


def forward(weights, x):
    return functional_call(skeleton, weights, (x,))


for x, y in batches(10):
    opt.zero_grad()
    loss = (vmap(forward, (0, None))(params, x) - y).square().mean()
    loss.backward()
    opt.step()

for i, member in enumerate(members):
    member.load_state_dict({n: p[i] for n, p in params.items()})
