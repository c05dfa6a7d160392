import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(22)

net = nn.Sequential(nn.Linear(10, 16), nn.Softplus(), nn.Linear(16, 16), nn.Softplus(), nn.Linear(16, 10))
optimizer = torch.optim.NAdam(net.parameters(), lr=2e-3)
activations, peaks = [], []


def record(module, inputs, output):
    peaks.append(output.detach().max())
    activations.append(output)  # culprit


for layer in net:
    if isinstance(layer, nn.Softplus):
        layer.register_forward_hook(record)

for step in range(4):
    x = torch.randn(14, 10)
    loss = F.mse_loss(net(x), x)
    loss += 1e-2 * sum(a.abs().mean() for a in activations)  # culprit
    optimizer.zero_grad()
    loss.backward()  # culprit
    optimizer.step()
    print(step, loss.item(), max(peaks).item())
