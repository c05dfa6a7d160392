import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def mlp():
    return nn.Sequential(nn.Linear(6, 10), nn.Tanh(), nn.Linear(10, 3))


teacher, student = mlp().requires_grad_(False).eval(), mlp()
taps = {}


def tap(key):
    def hook(module, args, output):
        taps[key] = output.detach()  # culprit

    return hook


teacher[1].register_forward_hook(tap("teacher"))
student[1].register_forward_hook(tap("student"))
optimizer = torch.optim.Adam(student.parameters(), lr=1e-2)

for step in range(12):
    x = torch.randn(24, 6)
    labels = teacher(x).argmax(1)
    task = F.cross_entropy(student(x), labels)
    student_features = taps.pop("student")
    hint = F.mse_loss(student_features, taps.pop("teacher"))
    loss = task + 2.0 * hint
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{step} task {task.item():.3f} hint {hint.item():.3f}")
