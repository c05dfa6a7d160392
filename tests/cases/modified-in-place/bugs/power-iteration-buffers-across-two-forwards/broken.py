import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class SpectralLinear(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.register_buffer("u", F.normalize(torch.randn(outputs), dim=0))
        self.register_buffer("v", F.normalize(torch.randn(inputs), dim=0))

    def forward(self, x):
        with torch.no_grad():
            self.v.copy_(F.normalize(self.weight.t() @ self.u, dim=0))  # culprit
            self.u.copy_(F.normalize(self.weight @ self.v, dim=0))  # culprit
        sigma = torch.dot(self.u, self.weight @ self.v)
        return F.linear(x, self.weight / sigma, self.bias)


critic = nn.Sequential(SpectralLinear(3, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1))
optimizer = torch.optim.Adam(critic.parameters(), lr=1e-2)

for step in range(5):
    real, fake = torch.randn(16, 3) + 1, torch.randn(16, 3)
    loss = F.softplus(-critic(real)).mean() + F.softplus(critic(fake)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
