"""SAM: weights are moved between two passes, then restored before the base optimizer steps."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(46)


class SAM(torch.optim.Optimizer):
    def __init__(self, params, rho, **options):
        super().__init__(params, {"rho": rho, **options})
        self.base = torch.optim.SGD(self.param_groups, **options)
        self.param_groups = self.base.param_groups

    @torch.no_grad()
    def first_step(self):
        for group in self.param_groups:
            norm = torch.stack([p.grad.norm() for p in group["params"]]).norm()
            for p in group["params"]:
                self.state[p]["old"] = p.data.clone()
                p.add_(p.grad * group["rho"] / (norm + 1e-12))
        self.zero_grad()

    @torch.no_grad()
    def second_step(self):
        for group in self.param_groups:
            for p in group["params"]:
                p.data = self.state[p]["old"]
        self.base.step()
        self.zero_grad()


model = nn.Sequential(nn.Linear(7, 16), nn.ReLU(True), nn.Linear(16, 5))
optimizer = SAM(model.parameters(), rho=0.05, lr=0.1, momentum=0.9)
for step in range(10):
    x = torch.randn(18, 7)
    y = x[:, :5].argmax(1)
    F.cross_entropy(model(x), y).backward()
    optimizer.first_step()
    F.cross_entropy(model(x), y).backward()
    optimizer.second_step()
