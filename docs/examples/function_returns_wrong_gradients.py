import torch


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return -ctx.strength * grad  # wrong
        # right: return -ctx.strength * grad, None


Reverse.apply(torch.ones(2, requires_grad=True), 0.5).sum().backward()
