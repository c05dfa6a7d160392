import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(5)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


def pseudo_labelled(teacher):
    for x, _ in batches(3):
        with torch.no_grad():
            label = teacher(x)
        yield x, label


teacher, student = mlp(4, 2), mlp(4, 2)
opt = torch.optim.SGD(student.parameters(), lr=0.05)

for x, label in pseudo_labelled(teacher):
    opt.zero_grad()
    loss = F.mse_loss(student(x), label)
    loss.backward()
    opt.step()
