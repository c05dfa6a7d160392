import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(44)

teacher = nn.Sequential(nn.Linear(11, 19), nn.ReLU(True), nn.Linear(19, 6)).eval()
student = nn.Sequential(nn.Linear(11, 8), nn.ReLU(True), nn.Linear(8, 6))
optimizer = torch.optim.SGD(student.parameters(), lr=0.1)


@torch.inference_mode()  # culprit
def pseudo_label(x):
    logits = teacher(x)
    return logits.argmax(1)  # culprit


@torch.inference_mode()
def agreement(x):
    return (student(x).argmax(1) == teacher(x).argmax(1)).float().mean().item()


for step in range(4):
    x = torch.randn(15, 11)
    print(step, agreement(x))
    labels = pseudo_label(x)  # culprit
    loss = F.cross_entropy(student(x + 0.1 * torch.randn_like(x)), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
