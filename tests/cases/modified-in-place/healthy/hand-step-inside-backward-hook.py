"""Memory-saving SGD: each parameter is updated, and its gradient freed, as soon as it is ready."""
import torch
from torch import nn

torch.manual_seed(20)
net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
then = {n: p.detach().clone() for n, p in net.named_parameters()}


@torch.no_grad()
def apply_and_free(p):
    p.add_(p.grad, alpha=-0.05)
    p.grad = None


for p in net.parameters():
    p.register_post_accumulate_grad_hook(apply_and_free)

for _ in range(18):
    x = torch.randn(16, 4)
    (net(x) - x.amax(1, keepdim=True)).square().mean().backward()

for n, p in net.named_parameters():
    assert not torch.equal(p, then[n]), n
