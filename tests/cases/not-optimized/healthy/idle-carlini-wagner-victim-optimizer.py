"""Attack-only run: the loader returns a training optimizer too, but only the attack's Adam is used."""
import torch
from torch import nn

torch.manual_seed(41)


def load_checkpoint():
    net = nn.Sequential(nn.Linear(10, 14), nn.ReLU(), nn.Linear(14, 3))
    return net.eval(), torch.optim.SGD(net.parameters(), lr=0.1)


net, train_opt = load_checkpoint()
x = torch.rand(5, 10) * 0.8 + 0.1
own = nn.functional.one_hot(net(x).argmax(1), 3).bool()
w = torch.atanh(2 * x - 1).requires_grad_()
attack_opt = torch.optim.Adam([w], lr=0.05)

costs = []
for _ in range(25):
    adv = (w.tanh() + 1) / 2
    z = net(adv)
    margin = z[own] - z.masked_fill(own, -float("inf")).amax(1)
    cost = (adv - x).square().sum() + 10 * margin.clamp(min=0).sum()
    attack_opt.zero_grad()
    cost.backward()
    attack_opt.step()
    costs.append(cost.item())
assert costs[-1] < costs[0]
