"""L-inf PGD with restarts. The victim is only ever evaluated."""
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(4)
victim = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3)).eval()
X = torch.rand(6, 1, 6, 6)
y = victim(X).argmax(1)


def attack_pgd(model, X, y, epsilon=0.1, alpha=0.03, iters=8, restarts=3):
    max_loss = torch.zeros(len(y))
    max_delta = torch.zeros_like(X)
    for _ in range(restarts):
        delta = torch.empty_like(X).uniform_(-epsilon, epsilon).requires_grad_()
        for _ in range(iters):
            F.cross_entropy(model(X + delta), y).backward()
            delta.data = (delta + alpha * delta.grad.sign()).clamp(-epsilon, epsilon)
            delta.data = (X + delta.data).clamp(0, 1) - X
            delta.grad.zero_()
        with torch.no_grad():
            each = F.cross_entropy(model(X + delta), y, reduction="none")
            better = each > max_loss
            max_delta[better] = delta[better]
            max_loss = torch.maximum(max_loss, each)
    return max_delta


d = attack_pgd(victim, X, y)
assert F.cross_entropy(victim(X + d), y) > F.cross_entropy(victim(X), y)
