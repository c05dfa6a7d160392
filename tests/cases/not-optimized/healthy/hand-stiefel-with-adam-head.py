"""An orthonormal projection follows a QR retraction; Adam trains the head."""
import torch
from torch import nn


class Subspace(nn.Module):
    def __init__(self):
        super().__init__()
        self.Q = nn.Parameter(torch.linalg.qr(torch.randn(7, 2)).Q)
        self.head = nn.Linear(2, 1)

    def forward(self, x):
        return self.head(x @ self.Q)

    @torch.no_grad()
    def retract(self, lr):
        sym = self.Q.T @ self.Q.grad
        q, r = torch.linalg.qr(self.Q - lr * (self.Q.grad - self.Q @ (sym + sym.T) / 2))
        self.Q.data = q * r.diagonal().sign()


torch.manual_seed(24)
m = Subspace()
Q0, h0 = m.Q.detach().clone(), m.head.weight.detach().clone()
opt = torch.optim.Adam(m.head.parameters(), 0.03)
for _ in range(20):
    x = torch.randn(32, 7)
    m.zero_grad()
    (m(x) - x[:, :1]).square().mean().backward()
    opt.step()
    m.retract(0.1)
assert not m.Q.equal(Q0) and not m.head.weight.equal(h0)
assert torch.allclose(m.Q.T @ m.Q, torch.eye(2), atol=1e-5)
