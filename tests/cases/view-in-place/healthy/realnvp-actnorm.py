import math
import torch
import torch.nn as nn

class ActNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.loc, self.logs, self.ready = nn.Parameter(torch.zeros(2)), nn.Parameter(torch.zeros(2)), False
    def forward(self, x):
        if not self.ready:
            self.loc.data.copy_(-x.mean(0).data)
            self.logs.data.copy_(-x.std(0).log().data)
            self.ready = True
        return (x + self.loc) * self.logs.exp(), self.logs.sum()

class Coupling(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 2))
        nn.init.zeros_(self.net[2].weight); nn.init.zeros_(self.net[2].bias)
    def forward(self, x):
        a, b = x.chunk(2, 1)
        s, t = self.net(a).chunk(2, 1)
        return torch.cat([b * s.tanh().exp() + t, a], 1), s.tanh().sum(1)

torch.manual_seed(45)
flow = nn.ModuleList([ActNorm(), Coupling(), ActNorm(), Coupling(), Coupling()])
opt = torch.optim.Adam(flow.parameters(), 1e-2)
for i in range(20):
    u = torch.randn(64)
    z = torch.stack([u, u ** 2 + .3 * torch.randn(64)], 1)
    logdet = torch.zeros(64)
    for layer in flow:
        z, ld = layer(z)
        logdet += ld
    nll = (0.5 * (z ** 2).sum(1) + math.log(2 * math.pi) - logdet).mean()
    opt.zero_grad()
    nll.backward()
    opt.step()
print("bits/dim", nll.item() / 2 / math.log(2))
