"""EWC: a diagonal Fisher from 24 single examples, before the optimizer takes its first step."""
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(29)
net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(net.parameters(), lr=0.1)
anchor = {n: p.detach().clone() for n, p in net.named_parameters()}
fisher = {n: torch.zeros_like(p) for n, p in anchor.items()}

for x in torch.randn(24, 1, 4):
    opt.zero_grad()
    logp = net(x).log_softmax(1)
    F.nll_loss(logp, logp.exp().multinomial(1)[0]).backward()
    for n, p in net.named_parameters():
        fisher[n] += p.grad**2 / 24

for x in torch.randn(10, 16, 4):
    penalty = sum((fisher[n] * (p - anchor[n]) ** 2).sum() for n, p in net.named_parameters())
    opt.zero_grad()
    (F.cross_entropy(net(x), x[:, 1:].argmax(1)) + 2 * penalty).backward()
    opt.step()

assert all(not p.equal(anchor[n]) for n, p in net.named_parameters())
