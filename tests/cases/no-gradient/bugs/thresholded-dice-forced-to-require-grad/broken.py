import torch
from torch import nn

torch.manual_seed(0)


def dice_loss(logits, masks):
    predicted = (logits.sigmoid() > 0.5).float()  # culprit
    overlap = (predicted * masks).sum()
    return 1 - (2 * overlap + 1) / (predicted.sum() + masks.sum() + 1)


model = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 1, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for step in range(10):
    scans = torch.randn(4, 1, 8, 8)
    masks = (scans > 0.3).float()
    loss = dice_loss(model(scans), masks)
    loss.requires_grad = True  # culprit
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} dice {1 - loss.item():.3f}")
