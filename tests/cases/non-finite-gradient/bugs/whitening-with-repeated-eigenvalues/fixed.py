import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(123)


def whiten(h):
    h = h - h.mean(0)
    cov = h.T @ h / len(h) + 1e-2 * torch.eye(h.shape[1])
    root = torch.linalg.cholesky(cov)
    return torch.linalg.solve_triangular(root, h.T, upper=False).T


lift = nn.Linear(6, 3, bias=False)
head = nn.Linear(5, 2)
params = [*lift.parameters(), *head.parameters()]
opt = torch.optim.SGD(params, lr=0.1)

for step in range(8):
    x = torch.randn(32, 6)
    channels = F.pad(lift(x), (0, 2))  # two sensors are absent at this site
    loss = F.cross_entropy(head(whiten(channels)), (x[:, 0] > 0).long())
    opt.zero_grad()
    loss.backward()
    if all(p.grad.isfinite().all() for p in params):
        opt.step()
    print(step, loss.item())
