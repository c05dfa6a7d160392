import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(38)

encoder = nn.Sequential(nn.Conv1d(4, 6, 3), nn.GELU(), nn.AdaptiveAvgPool1d(1), nn.Flatten())  # culprit
head = nn.Linear(6, 2)
model = nn.Sequential(encoder, head)
encoder.requires_grad_(False)
optimizer = torch.optim.Adam(filter(lambda p: p.requires_grad, model.parameters()), lr=0.01)  # culprit


def run_epoch():
    total = 0.0
    for _ in range(5):
        dna = F.one_hot(torch.randint(4, (12, 15)), 4).float().mT
        loss = F.cross_entropy(model(dna), (dna[:, 0].sum(1) > 3).long())  # culprit
        model.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total / 5


for epoch in range(4):
    if epoch == 1:
        encoder.requires_grad_(True)  # culprit
    print(epoch, run_epoch())
