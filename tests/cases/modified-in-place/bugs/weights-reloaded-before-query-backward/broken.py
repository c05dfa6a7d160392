import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(49)


def sine_task(n):
    amplitude, phase = torch.rand(2) * 3
    x = torch.rand(n, 1) * 6 - 3
    return x, amplitude * torch.sin(x + phase)


net = nn.Sequential(nn.Linear(1, 20), nn.ReLU(inplace=True), nn.Linear(20, 1))
inner = torch.optim.SGD(net.parameters(), lr=0.01)
outer = torch.optim.Adam(net.parameters(), lr=1e-3)

for episode in range(4):
    x, y = sine_task(14)
    start = {k: v.detach().clone() for k, v in net.state_dict().items()}
    for _ in range(2):
        inner.zero_grad()
        F.mse_loss(net(x[:7]), y[:7]).backward()
        inner.step()
    query_loss = F.mse_loss(net(x[7:]), y[7:])
    outer.zero_grad()
    net.load_state_dict(start)  # culprit
    query_loss.backward()
    outer.step()
    print(episode, query_loss.item())
