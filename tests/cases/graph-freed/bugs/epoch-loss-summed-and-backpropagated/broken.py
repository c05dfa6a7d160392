import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(28)

trunk = nn.Sequential(nn.Linear(16, 10), nn.ReLU(True))
digits = nn.ModuleList(nn.Linear(10, 6) for _ in range(3))
optimizer = torch.optim.Adam([*trunk.parameters(), *digits.parameters()], lr=4e-3)
captchas = DataLoader(TensorDataset(torch.randn(24, 16), torch.randint(6, (24, 3))), batch_size=8)

for epoch in range(2):
    loss = 0
    correct = 0
    for images, answers in captchas:
        h = trunk(images)
        for place, head in enumerate(digits):
            logits = head(h)
            loss += F.cross_entropy(logits, answers[:, place])  # culprit
            correct += logits.detach().argmax(1).eq(answers[:, place]).sum()
        optimizer.zero_grad()
        loss.backward()  # culprit
        optimizer.step()
    print(epoch, loss.item(), correct.item() / 72)
