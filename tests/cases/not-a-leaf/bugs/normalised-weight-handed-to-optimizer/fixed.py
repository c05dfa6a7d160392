import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.parametrizations import weight_norm

torch.manual_seed(123)


def parameter_groups(model):
    decayed, plain = [], []
    for layer in model.modules():
        if isinstance(layer, nn.Conv1d):
            decayed.extend(p for n, p in layer.named_parameters() if n != "bias")
            plain.append(layer.bias)
    return [{"params": decayed, "weight_decay": 0.01}, {"params": plain, "weight_decay": 0.0}]


tcn = nn.Sequential(
    weight_norm(nn.Conv1d(1, 4, 3, padding=1)),
    nn.GELU(),
    nn.Conv1d(4, 1, 1),
)
optimizer = torch.optim.AdamW(parameter_groups(tcn), lr=0.01)
for step in range(4):
    wave = torch.randn(4, 1, 12)
    loss = F.l1_loss(tcn(wave), wave.roll(1, -1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
