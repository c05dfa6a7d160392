import numpy as np
import torch

np.random.seed(64)
torch.manual_seed(64)
n_users, n_items, k = 15, 20, 3
ratings = np.clip(np.round(3 + np.random.randn(n_users, 2) @ np.random.randn(2, n_items)), 1, 5)
ratings[np.random.rand(n_users, n_items) < 0.5] = 0
R = torch.tensor(ratings)
seen = R > 0
mu = R[seen].mean().item()

P = (0.3 * torch.randn(n_users, k, dtype=torch.double)).requires_grad_()
Q = (0.3 * torch.randn(n_items, k, dtype=torch.double)).requires_grad_()
bu = torch.zeros(n_users, 1, dtype=torch.double, requires_grad=True)
bi = torch.zeros(n_items, dtype=torch.double, requires_grad=True)
lr, previous = 1.0, float("inf")

for it in range(30):
    mse = ((mu + bu + bi + P @ Q.T - R) ** 2 * seen).sum() / seen.sum()
    loss = mse + 1e-3 * (P.pow(2).sum() + Q.pow(2).sum())
    lr *= 1.05 if loss.item() < previous else 0.5
    previous = loss.item()
    loss.backward()
    with torch.no_grad():
        for w in (P, Q, bu, bi):
            w -= lr * w.grad
            w.grad.zero_()
print("rmse", np.sqrt(mse.item()))
