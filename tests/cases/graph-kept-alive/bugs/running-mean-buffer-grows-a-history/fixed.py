import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(42)


class Centre(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("running_mean", torch.zeros(width))

    def forward(self, h):
        if not self.training:
            return h - self.running_mean
        mean = h.mean(0)
        self.running_mean = torch.lerp(self.running_mean, mean.detach(), 0.1)
        return h - mean


model = nn.Sequential(nn.Linear(5, 10), nn.Tanh(), Centre(10), nn.Linear(10, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
for step in range(24):
    x = torch.randn(16, 5)
    loss = F.cross_entropy(model(x), (x[:, 1] > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
model.eval()
with torch.no_grad():
    print(loss.item(), model(torch.zeros(1, 5)))
