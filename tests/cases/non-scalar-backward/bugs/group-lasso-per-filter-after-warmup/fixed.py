import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(42)

CONFIG = dict(warmup=3, steps=7, sparsity=1e-2, lr=0.1)


def group_lasso(conv):
    return conv.weight.flatten(1).norm(dim=1).sum()


def run(cfg):
    net = nn.Sequential(nn.Conv2d(1, 5, 3), nn.ReLU(), nn.Flatten(), nn.Linear(45, 2))
    opt = torch.optim.SGD(net.parameters(), lr=cfg["lr"])
    for step in range(cfg["steps"]):
        images = torch.randn(10, 1, 5, 5)
        loss = F.cross_entropy(net(images), (images.mean((1, 2, 3)) > 0).long())
        if step >= cfg["warmup"]:
            loss = loss + cfg["sparsity"] * group_lasso(net[0])
        opt.zero_grad()
        loss.backward()
        opt.step()
        print(step, loss.item())


run(CONFIG)
