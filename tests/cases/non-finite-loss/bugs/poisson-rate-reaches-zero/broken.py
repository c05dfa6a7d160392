import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU())
optimizer = torch.optim.Adam(model.parameters())
for step in range(12):
    inputs = torch.randn(8, 4)
    rates, counts = model(inputs), 1 + torch.poisson(torch.ones(8, 8))
    loss = (rates - counts * rates.log()).mean()  # culprit
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
