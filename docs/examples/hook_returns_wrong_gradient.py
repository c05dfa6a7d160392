import torch


def log_norm(grad):
    return grad.norm()  # wrong
    # right: print(grad.norm())


weight = torch.ones(2, requires_grad=True)
weight.register_hook(log_norm)
weight.square().sum().backward()
