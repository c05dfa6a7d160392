import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(30)


class SignDescent(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()  # culprit
    def step(self, closure):
        loss = closure()  # culprit
        for group in self.param_groups:
            for p in group["params"]:
                p.add_(p.grad.sign(), alpha=-group["lr"])
        return loss


curve = nn.Sequential(nn.Linear(1, 9), nn.Sigmoid(), nn.Linear(9, 1))
optimizer = SignDescent(curve.parameters(), lr=0.01)
dose = torch.linspace(0, 3, 27).unsqueeze(1)
response = dose / (1 + dose)


def closure():
    optimizer.zero_grad()
    loss = F.mse_loss(curve(dose), response)  # culprit
    loss.backward()
    return loss.detach()


for step in range(5):
    print(step, optimizer.step(closure).item())
