import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(42)


def mish(x):
    return x * torch.tanh(F.softplus(x))


class LeanMish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return mish(x)

    @staticmethod
    def backward(ctx, upstream):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with torch.enable_grad():
            y = mish(x)
        return torch.autograd.grad(y, x, upstream)[0]


first, last = nn.Linear(3, 9), nn.Linear(9, 1)
opt = torch.optim.SGD([*first.parameters(), *last.parameters()], lr=0.05)
for step in range(4):
    x = torch.randn(16, 3)
    loss = F.mse_loss(last(LeanMish.apply(first(x))), x[:, :1].abs())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
