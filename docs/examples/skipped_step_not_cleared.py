import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in range(20):
    model(torch.ones(4) * (1e6 if batch == 10 else 1)).backward()
    if nn.utils.clip_grad_norm_(model.parameters(), 1.0) > 100:
        # right: optimizer.zero_grad()
        continue
    optimizer.step()
    optimizer.zero_grad()
