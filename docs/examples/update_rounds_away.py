import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Linear(8, 1))
model.bfloat16()  # wrong
optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
for _ in range(10):
    with torch.autocast("cpu", torch.bfloat16):
        loss = model(torch.randn(8, 4)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
