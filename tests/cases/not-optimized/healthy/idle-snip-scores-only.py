"""Pruning run: accumulate gradients for saliency, zero the weakest weights, package a checkpoint."""
import io
import torch
from torch import nn

torch.manual_seed(36)


def build():
    net = nn.Sequential(nn.Linear(6, 10), nn.ReLU(), nn.Linear(10, 2))
    return net, torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)


net, opt = build()
for x in torch.randn(15, 8, 6):
    nn.functional.cross_entropy(net(x), (x[:, 0] > 0).long()).backward()

with torch.no_grad():
    for layer in (net[0], net[2]):
        saliency = (layer.weight * layer.weight.grad).abs()
        layer.weight.mul_(saliency > saliency.median())
opt.zero_grad()
torch.save({"model": net.state_dict(), "optimizer": opt.state_dict()}, io.BytesIO())
assert (net[0].weight == 0).sum() == 30
