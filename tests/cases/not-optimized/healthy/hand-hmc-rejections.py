"""Hamiltonian Monte Carlo. Adjacent half kicks share a gradient; a rejection restores the position."""
import torch

torch.manual_seed(15)
precision = torch.tensor([[3.0, 1.0], [1.0, 2.0]])
q = torch.tensor([1.5, -1.0], requires_grad=True)


def potential():
    q.grad = None
    u = 0.5 * q @ precision @ q
    u.backward()
    return u.item()


eps, chain = 0.8, []
for draw in range(8):
    origin, p = q.detach().clone(), torch.randn(2)
    h0 = potential() + 0.5 * p.dot(p)
    for _ in range(3):
        p -= 0.5 * eps * q.grad
        q.data += eps * p
        u = potential()
        p -= 0.5 * eps * q.grad
    if torch.rand(()).log() > h0 - u - 0.5 * p.dot(p):
        q.data.copy_(origin)
    chain.append(q.detach().clone())

assert torch.stack(chain).std(0).min() > 0
