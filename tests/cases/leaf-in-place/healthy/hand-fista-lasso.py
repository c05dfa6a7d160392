"""FISTA. The gradient is taken at the extrapolated point, the prox gives the iterate."""
import torch
import torch.nn.functional as F

torch.manual_seed(9)
D = torch.randn(30, 12) / 30**0.5
truth = torch.zeros(12)
truth[[2, 7]] = torch.tensor([2.0, -1.5])
obs = D @ truth
L = torch.linalg.matrix_norm(D, 2).item() ** 2
lam = 0.1

x = torch.zeros(12)
z = torch.zeros(12, requires_grad=True)
t = 1.0
for _ in range(30):
    (0.5 * (D @ z - obs).pow(2).sum()).backward()
    with torch.no_grad():
        x_new = F.softshrink(z - z.grad / L, lam / L)
        t_new = (1 + (1 + 4 * t * t) ** 0.5) / 2
        z.copy_(x_new + (t - 1) / t_new * (x_new - x))
    z.grad = None
    x, t = x_new, t_new

assert (x - truth).norm() < 0.5
