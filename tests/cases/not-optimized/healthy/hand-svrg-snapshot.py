"""SVRG: the snapshot network gives control-variate gradients and is only ever overwritten."""
import copy
import torch
from torch import nn

torch.manual_seed(19)
X = torch.randn(48, 5)
Y = X @ torch.randn(5, 1)
live = nn.Linear(5, 1)
snapshot = copy.deepcopy(live)


def grad_of(net, rows):
    net.zero_grad()
    nn.functional.mse_loss(net(X[rows]), Y[rows]).backward()
    return [p.grad for p in net.parameters()]


start = (live(X) - Y).norm().item()
for epoch in range(2):
    snapshot.load_state_dict(live.state_dict())
    mu = [g.clone() for g in grad_of(snapshot, slice(None))]
    for rows in torch.randperm(48).split(6):
        for p, g, h, m in zip(live.parameters(), grad_of(live, rows), grad_of(snapshot, rows), mu):
            p.detach().sub_(0.05 * (g - h + m))
assert (live(X) - Y).norm().item() < start / 2
