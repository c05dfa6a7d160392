import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class BagClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(5, 1, bias=False)
        self.head = nn.Linear(5, 2)

    def forward(self, bags):
        weights = self.score(bags).softmax(1)
        self.attention = weights.detach()
        return self.head((weights * bags).sum(1))


bags = torch.randn(16, 4, 5)
labels = (bags[..., 0].amax(1) > 1).long()
model = BagClassifier()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
lowest, best = float("inf"), None

for epoch in range(5):
    loss = F.cross_entropy(model(bags), labels)
    if loss.item() < lowest:
        lowest, best = loss.item(), copy.deepcopy(model)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(lowest, best.attention.max().item())
