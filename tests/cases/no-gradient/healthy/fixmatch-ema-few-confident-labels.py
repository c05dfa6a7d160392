"""FixMatch with an averaged teacher: the unlabelled term is zero until some guess is confident."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(42)

model = nn.Sequential(nn.Linear(6, 14, bias=False), nn.BatchNorm1d(14), nn.ReLU(True), nn.Linear(14, 3))
averaged = copy.deepcopy(model).eval()
optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9, nesterov=True)


def update_average():
    for slow, fast in zip(averaged.state_dict().values(), model.state_dict().values()):
        slow.copy_(0.7 * slow + 0.3 * fast if slow.is_floating_point() else fast)


for step in range(16):
    labelled, unlabelled = torch.randn(9, 6), torch.randn(18, 6)
    confidence, guess = averaged(unlabelled).detach().softmax(1).max(1)
    confident = confidence.ge(0.9).float()
    logits = model(torch.cat([labelled, F.dropout(unlabelled, 0.2)]))
    supervised = F.cross_entropy(logits[:9], labelled[:, :3].argmax(1))
    unsupervised = (F.cross_entropy(logits[9:], guess, reduction="none") * confident).mean()
    (supervised + unsupervised).backward()
    optimizer.step()
    update_average()
    model.zero_grad()
    print(step, supervised.item(), confident.mean().item())
