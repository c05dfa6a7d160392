"""The teacher's entropy is a constant that turns cross-entropy into KL."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam

torch.manual_seed(5)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


teacher, student = mlp(4, 2), mlp(4, 2)
warm = Adam(teacher.parameters(), lr=0.02)

for x, y in batches(8):
    warm.zero_grad()
    loss = F.cross_entropy(teacher(x), y.argmax(1))
    loss.backward()
    warm.step()
teacher.eval()
opt = torch.optim.SGD(student.parameters(), lr=0.05)

for x, _ in batches(10):
    with torch.no_grad():
        soft = teacher(x).softmax(1)
    negative_entropy = (soft * soft.log()).sum(1).mean()
    opt.zero_grad()
    loss = F.cross_entropy(student(x), soft) + negative_entropy
    loss.backward()
    opt.step()
