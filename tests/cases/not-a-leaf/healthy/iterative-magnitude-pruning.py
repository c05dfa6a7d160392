"""torch.nn.utils.prune renames the weights but keeps the objects the optimizer holds."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import prune

torch.manual_seed(42)

model = nn.Sequential(nn.Linear(12, 20), nn.ReLU(True), nn.Linear(20, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
targets = [(model[0], "weight"), (model[2], "weight")]


def fit(steps):
    for _ in range(steps):
        x = torch.randn(20, 12)
        loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


print("dense", fit(4))
for stage in range(3):
    prune.global_unstructured(targets, pruning_method=prune.L1Unstructured, amount=0.3)
    print(stage, fit(4))
for layer, name in targets:
    prune.remove(layer, name)
print("zeros", (model[0].weight == 0).float().mean().item())
