import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(1)


class Learner(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(1, 12)
        self.head = nn.Linear(12, 1)

    def forward(self, x):
        return self.head(self.body(x).tanh())


def adapt(learner, x, y):
    fast = {k: v.clone() for k, v in learner.head.named_parameters()}  # culprit
    inner = F.mse_loss(torch.func.functional_call(learner, fast, x), y)  # culprit
    grads = torch.autograd.grad(inner, list(fast.values()), create_graph=True)  # culprit
    return {k: v - 0.05 * g for (k, v), g in zip(fast.items(), grads)}


learner = Learner()
meta = torch.optim.Adam(learner.parameters(), lr=1e-2)
for task in range(4):
    x = torch.randn(20, 1)
    y = torch.sin(x + task)
    fast = adapt(learner, x[:10], y[:10])
    outer = F.mse_loss(torch.func.functional_call(learner, fast, x[10:]), y[10:])
    meta.zero_grad()
    outer.backward()
    meta.step()
    print(task, outer.item())
