import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def tagging_loss(logits, tags):
    labelled = tags >= 0
    if not labelled.any():  # culprit
        return torch.tensor(0.0)  # culprit
    return F.cross_entropy(logits[labelled], tags[labelled])


tokens = torch.randint(20, (24, 6))
tags = torch.where(torch.rand(24, 6) < 0.5, tokens % 3, -1)
tags[12:16] = -1

model = nn.Sequential(nn.Embedding(20, 8), nn.Tanh(), nn.Linear(8, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for x, y in zip(tokens.split(4), tags.split(4)):
    loss = tagging_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"loss {loss.item():.3f}")
