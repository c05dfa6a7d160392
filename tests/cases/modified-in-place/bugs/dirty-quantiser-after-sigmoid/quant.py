import torch


class Snap(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        ctx.mark_dirty(value)  # culprit
        value.mul_(15).round_().div_(15)  # culprit
        return value

    @staticmethod
    def backward(ctx, grad):
        return grad
