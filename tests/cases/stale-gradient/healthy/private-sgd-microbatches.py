"""DP-SGD: clip each example's gradient, sum, add noise, and hand the result to the optimizer."""
import torch
from torch import nn

torch.manual_seed(59)
C, SIGMA, LOT = 1.0, 0.5, 7
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), lr=0.2)
w = model.weight.detach().clone()

for lot in torch.randn(5, LOT, 4):
    sums = [torch.zeros_like(p) for p in model.parameters()]
    for x in lot:
        model.zero_grad()
        nn.functional.cross_entropy(model(x[None]), x[None, :2].argmax(1)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), C)
        torch._foreach_add_(sums, [p.grad for p in model.parameters()])
    for p, s in zip(model.parameters(), sums):
        p.grad = torch.normal(s, SIGMA * C) / LOT
    opt.step()

assert not w.equal(model.weight)
