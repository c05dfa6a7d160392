import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, voltage):
        ctx.voltage = voltage  # culprit
        return (voltage > 1).float()

    @staticmethod
    def backward(ctx, slope):
        voltage = ctx.voltage
        return slope / (1 + 5 * (voltage - 1).abs()) ** 2


class SpikingNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.synapse = nn.Linear(4, 10)
        self.read = nn.Linear(10, 2)

    def forward(self, x):
        voltage, count = 0.0, 0.0
        for _ in range(5):
            voltage = 0.9 * voltage + self.synapse(x)
            spikes = Spike.apply(voltage)
            voltage -= spikes  # culprit
            count = count + spikes
        return self.read(count / 5)


model = SpikingNet()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for step in range(8):
    x = torch.randn(16, 4)
    loss = F.cross_entropy(model(x), (x[:, 0] > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
