import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

class AverageMeter:
    def __init__(self):
        self.sum, self.count = 0, 0
    def update(self, val, n=1):
        self.sum += val * n
        self.count += n
    @property
    def avg(self):
        return self.sum / self.count

def accuracy(output, target, ks=(1, 3)):
    _, pred = output.topk(max(ks), 1)
    hit = pred.eq(target[:, None])
    return [hit[:, :k].any(1).float().mean() * 100 for k in ks]

torch.manual_seed(1)
X = torch.randn(65, 1, 8, 8)
Y = X.flatten(1)[:, :6].argmax(1)
loader = DataLoader(TensorDataset(X, Y), batch_size=16, shuffle=True)
model = nn.Sequential(nn.Conv2d(1, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(54, 6))
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(model.parameters(), 0.03, momentum=0.9, weight_decay=1e-4)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
for epoch in range(4):
    losses, top1, top3 = AverageMeter(), AverageMeter(), AverageMeter()
    for images, target in loader:
        output = model(images)
        loss = criterion(output, target)
        a1, a3 = accuracy(output, target)
        losses.update(loss.item(), len(images))
        top1.update(a1, len(images))
        top3.update(a3, len(images))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    scheduler.step()
    print(f"{epoch} loss {losses.avg:.3f} @1 {top1.avg:.1f} @3 {top3.avg:.1f}")
