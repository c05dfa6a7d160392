"""Projected descent in which the non-negative intercept correctly stays on its bound."""
import torch

torch.manual_seed(10)
X = torch.rand(40, 3)
y = X @ torch.tensor([1.0, 2.0, 0.5]) - 1.0

coef = torch.full((3,), 1.5, requires_grad=True)
intercept = torch.zeros((), requires_grad=True)
history = []

for i in range(25):
    mse = (X @ coef + intercept - y).square().mean()
    mse.backward()
    history.append(mse.item())
    with torch.no_grad():
        for p in (coef, intercept):
            p.copy_((p - 0.2 * p.grad).clamp(min=0))
            p.grad.zero_()

print("coef", coef.tolist(), "intercept", intercept.item())
assert history[-1] < history[0] / 4
assert intercept.item() == 0  # the constraint is active
