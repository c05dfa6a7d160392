import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)  # culprit

    @staticmethod
    def backward(ctx, slope):
        return -slope


class Adapter(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(5, 8)
        self.task = nn.Sequential(nn.Tanh(), nn.Linear(8, 2))
        self.domain = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(8, 2))  # culprit

    def forward(self, x):
        features = self.encoder(x)
        return self.task(features), self.domain(Reverse.apply(features))  # culprit


model = Adapter()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(5):
    domains = torch.arange(16) % 2
    x = torch.randn(16, 5) + 0.5 * domains[:, None]
    task, domain = model(x)
    loss = F.cross_entropy(task, (x[:, 0] > 0).long()) + F.cross_entropy(domain, domains)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
