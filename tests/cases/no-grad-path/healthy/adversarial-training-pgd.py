import torch
import torch.nn as nn
import torch.nn.functional as F

def pgd(model, x, y, eps=0.1, steps=2):
    model.eval()
    delta = torch.empty_like(x).uniform_(-eps, eps).requires_grad_()
    for _ in range(steps):
        F.cross_entropy(model(x + delta), y).backward()
        delta.data = (delta + 0.06 * delta.grad.sign()).clamp(-eps, eps).detach()
        delta.grad.zero_()
    return (x + delta).detach()

torch.manual_seed(93)
model = nn.Sequential(nn.Linear(10, 20, bias=False), nn.BatchNorm1d(20), nn.ReLU(), nn.Linear(20, 2))
opt = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
examples = []
for epoch in range(3):
    err = 0.
    for x in torch.randn(4, 20, 10):
        y = (x[:, 0] + x[:, 1] > 0).long()
        x_adv = pgd(model, x, y)
        model.train()
        opt.zero_grad()  # also drops what the inner loop left on the weights
        yp = model(x_adv)
        F.cross_entropy(yp, y).backward()
        opt.step()
        err += (yp.max(dim=1)[1] != y).sum().item()
    examples.append(x_adv[:2])
    print(epoch, err / 80)
