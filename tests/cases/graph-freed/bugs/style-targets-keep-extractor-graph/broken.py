import torch
from torch import nn

torch.manual_seed(42)

extractor = nn.ModuleList([nn.Conv2d(3, 5, 3), nn.Conv2d(5, 7, 3)]).eval()


def grams(image):
    result = []
    for conv in extractor:
        image = conv(image).relu()
        flat = image.flatten(2)
        result.append(flat @ flat.mT / flat.size(2))  # culprit
    return result


painting = torch.rand(1, 3, 11, 11)
targets = grams(painting)  # culprit
canvas = torch.rand_like(painting).detach().requires_grad_()
optimizer = torch.optim.Adam([canvas], lr=0.05)

for step in range(5):
    loss = sum((got - wanted).square().sum() for got, wanted in zip(grams(canvas), targets))
    optimizer.zero_grad()
    loss.backward()  # culprit
    optimizer.step()
    canvas.data.clamp_(0, 1)
    print(step, loss.item())
