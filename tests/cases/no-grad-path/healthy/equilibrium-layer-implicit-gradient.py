"""A fixed point is solved under no_grad and differentiated implicitly by a tensor hook."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Equilibrium(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.inject = nn.Linear(4, width)
        self.recur = nn.Parameter(0.08 * torch.randn(width, width))

    def cell(self, z, x):
        return torch.tanh(z @ self.recur + self.inject(x))

    def forward(self, x):
        z = x.new_zeros(len(x), len(self.recur))
        with torch.no_grad():
            for _ in range(15):
                z = self.cell(z, x)
        point = z.clone().requires_grad_()
        image = self.cell(point, x)

        def solve(grad):
            adjoint = grad
            for _ in range(12):
                adjoint = grad + torch.autograd.grad(image, point, adjoint, retain_graph=True)[0]
            return adjoint

        out = self.cell(z, x)
        out.register_hook(solve)
        return out


model = nn.Sequential(Equilibrium(6), nn.Linear(6, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for x in torch.randn(8, 16, 4):
    loss = F.mse_loss(model(x), x[:, :1])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
