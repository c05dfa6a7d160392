"""Distillation: hooks hold the latest features, and the teacher's are detached at use."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(8)

teacher = nn.Sequential(nn.Linear(10, 22), nn.ReLU(), nn.Linear(22, 5)).eval()
student = nn.Sequential(nn.Linear(10, 6), nn.ReLU(), nn.Linear(6, 5))
adapter = nn.Linear(6, 22)
optimizer = torch.optim.Adam([*student.parameters(), *adapter.parameters()], lr=5e-3)
features = {}


def keep(name):
    def hook(module, inputs, output):
        features[name] = output

    return hook


teacher[1].register_forward_hook(keep("teacher"))
student[1].register_forward_hook(keep("student"))

for step in range(12):
    x = torch.randn(17, 10)
    soft = (teacher(x).detach() / 3).softmax(1)
    logits = student(x)
    loss = 9 * F.kl_div((logits / 3).log_softmax(1), soft, reduction="batchmean")
    loss += F.cross_entropy(logits, soft.argmax(1))
    loss += F.mse_loss(adapter(features["student"]), features["teacher"].detach())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
