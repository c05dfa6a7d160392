import torch
from torch import nn

torch.manual_seed(0)


class Solution(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(1, 12), nn.Linear(12, 12)])
        self.activation = nn.Tanh()
        self.out = nn.Linear(12, 1)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)  # culprit
        return self.out(x)


model = Solution()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
ends = torch.tensor([[0.0], [1.0]])

for step in range(5):
    x = torch.rand(16, 1, requires_grad=True)
    (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), x, create_graph=True)  # culprit
    loss = (curvature + torch.sin(torch.pi * x)).square().mean() + model(ends).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
