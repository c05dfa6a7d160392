import torch
from torch import nn

torch.manual_seed(7)


def dice_loss(logits, truth, smooth=1.0):
    pred = torch.sigmoid(logits)
    overlap = (pred * truth).sum()
    return 1 - (2 * overlap + smooth) / (pred.sum() + truth.sum() + smooth)


unet = nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.ReLU(), nn.Conv2d(6, 1, 1))
optimizer = torch.optim.Adam(unet.parameters(), lr=0.03)
bce = nn.BCEWithLogitsLoss()

for epoch in range(12):
    scans = torch.randn(4, 1, 8, 8)
    lesions = (scans > 0.3).float()
    logits = unet(scans)
    loss = bce(logits, lesions)
    loss += dice_loss(logits, lesions)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("Epoch {} Loss {:.4f}".format(epoch + 1, loss.item()))
