import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(  # culprit
            nn.Conv2d(1, 4, 3, padding=1),  # culprit
            nn.ReLU(),
            nn.Conv2d(4, 4, 3, padding=1),  # culprit
        )
        self.classify = nn.Conv2d(4, 2, 1)

    def forward(self, image):
        return self.classify(self.trunk(image))  # culprit


def build_optimizer(net, lr):
    slow = net.trunk.parameters()  # culprit
    print("trunk parameters:", sum(p.numel() for p in slow))  # culprit
    groups = [{"params": slow, "lr": lr / 10}, {"params": net.classify.parameters()}]  # culprit
    return torch.optim.SGD(groups, lr=lr, momentum=0.9)  # culprit


net = Segmenter()
optimizer = build_optimizer(net, 0.1)
poly = torch.optim.lr_scheduler.PolynomialLR(optimizer, total_iters=12, power=0.9)
for step in range(12):
    image = torch.randn(4, 1, 8, 8)
    loss = F.cross_entropy(net(image), (image[:, 0] > 0).long())
    net.zero_grad()
    loss.backward()
    optimizer.step()
    poly.step()
    print(step, f"{loss.item():.4f}")
