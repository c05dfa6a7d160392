"""Constrained fit: Adam on the weights, a Lagrange multiplier ascended every tenth step on its mean gradient."""
import torch

torch.manual_seed(13)
fit = torch.nn.Linear(4, 1)
before = fit.weight.detach().clone()
adam = torch.optim.Adam(fit.parameters(), lr=0.05)
multiplier = torch.tensor(0.5, requires_grad=True)
PERIOD = 10

for step in range(1, 31):
    x = torch.randn(32, 4)
    error = (fit(x).squeeze(1) - x.sum(1)).pow(2).mean()
    violation = fit.weight.pow(2).sum() - 1.0
    adam.zero_grad()
    (error + multiplier * violation).backward()
    adam.step()
    if step % PERIOD == 0:
        with torch.no_grad():
            multiplier.add_(0.2 * multiplier.grad / PERIOD).clamp_(min=0)
        multiplier.grad = None

assert multiplier.item() != 0.5
assert not torch.equal(before, fit.weight)
