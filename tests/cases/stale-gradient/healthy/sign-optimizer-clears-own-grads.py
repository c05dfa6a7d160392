"""A hand-written Lion optimizer that consumes and zeroes gradients inside step, so the loop has no zero_grad."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Lion(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                momentum = self.state[p].setdefault("momentum", torch.zeros_like(p.data))
                p.data.add_(momentum.lerp(p.grad.data, 0.1).sign_(), alpha=-group["lr"])
                momentum.lerp_(p.grad.data, 0.01)
                p.grad.data.zero_()


net = nn.Sequential(nn.Linear(4, 10), nn.GELU(), nn.Linear(10, 1))
optimizer = Lion(net.parameters(), lr=1e-2)
warmup = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1.0, step / 4))

for step in range(16):
    x = torch.randn(20, 4)
    loss = F.mse_loss(net(x), x.sum(1, keepdim=True))
    loss.backward()
    optimizer.step()
    warmup.step()
    print(step, loss.item())
