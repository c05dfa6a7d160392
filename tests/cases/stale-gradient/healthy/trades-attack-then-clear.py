"""TRADES: the attack's backward reaches the weights, which are cleared before the real loss."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(10)


def divergence(logits, reference):
    return F.kl_div(logits.log_softmax(1), reference.softmax(1), reduction="batchmean")


model = nn.Sequential(nn.Linear(11, 15), nn.Softplus(), nn.Linear(15, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

for step in range(8):
    x = torch.rand(13, 11)
    y = x[:, :3].argmax(1)
    model.eval()
    reference = model(x).detach()
    adversarial = x + 0.01 * torch.randn_like(x)
    for _ in range(3):
        adversarial.requires_grad_()
        divergence(model(adversarial), reference).backward()
        adversarial = adversarial.detach() + 0.02 * adversarial.grad.sign()
        adversarial = torch.min(torch.max(adversarial, x - 0.05), x + 0.05).clamp_(0, 1)
    model.train()
    optimizer.zero_grad()
    logits = model(x)
    loss = F.cross_entropy(logits, y) + 6 * divergence(model(adversarial), logits)
    loss.backward()
    optimizer.step()
