"""Layers are thawed from the top down, and each joins the optimizer as it thaws."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(40)

blocks = [nn.Sequential(nn.Linear(9, 9), nn.LayerNorm(9), nn.GELU()) for _ in range(3)]
model = nn.Sequential(*blocks, nn.Linear(9, 4))
model.requires_grad_(False)
model[-1].requires_grad_(True)
optimizer = torch.optim.AdamW(model[-1].parameters(), lr=0.01)
features = torch.randn(40, 9)
loader = DataLoader(TensorDataset(features, features[:, :4].argmax(1)), batch_size=8, shuffle=True)

for epoch in range(4):
    if epoch:
        block = blocks[-epoch].requires_grad_(True)
        optimizer.add_param_group({"params": block.parameters(), "lr": 0.01 / 2.6**epoch})
    total = 0.0
    for x, y in loader:
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        total += loss.item()
    print(epoch, total / len(loader))
