import torch


@torch.no_grad()
def soft_update(slow, fast, tau=0.05):
    torch._foreach_lerp_(list(slow.parameters()), list(fast.parameters()), tau)  # culprit
