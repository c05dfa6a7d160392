import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(27)


class Conditioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(5, 6)
        self.hyper = nn.Linear(3, 12)
        self.target = nn.Linear(6, 2, bias=False)

    def forward(self, x, task):
        h = self.stem(x).tanh()
        weight = self.hyper(task).view(2, 6)
        self.target.weight = nn.Parameter(weight)  # culprit
        return self.target(h)


model = Conditioned()
optimizer = torch.optim.Adam([*model.stem.parameters(), *model.hyper.parameters()], lr=0.01)
tasks = torch.eye(3)
for step in range(12):
    x = torch.randn(16, 5)
    k = step % 3
    loss = F.mse_loss(model(x, tasks[k]), x[:, k : k + 2])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
