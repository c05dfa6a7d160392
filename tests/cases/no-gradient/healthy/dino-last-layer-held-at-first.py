"""DINO: the last layer's gradient is dropped during warm-up, and the centre is a running mean."""

import torch
from torch import nn

torch.manual_seed(6)


def build():
    return nn.Sequential(nn.Linear(10, 14), nn.GELU(), nn.Linear(14, 20, bias=False))


student, teacher = build(), build()
teacher.load_state_dict(student.state_dict())
for p in teacher.parameters():
    p.requires_grad = False
optimizer = torch.optim.AdamW(student.parameters(), lr=2e-3)
centre = torch.zeros(1, 20)

for step in range(14):
    x = torch.randn(8, 10)
    crops = [x + 0.2 * torch.randn_like(x) for _ in range(4)]
    teacher_out = teacher(torch.cat(crops[:2]))
    wanted = ((teacher_out - centre) / 0.05).softmax(1).detach().chunk(2)
    got = (student(torch.cat(crops)) / 0.1).log_softmax(1).chunk(4)
    terms = [-(q * p).sum(1).mean() for i, q in enumerate(wanted) for j, p in enumerate(got) if i != j]
    centre.mul_(0.9).add_(teacher_out.mean(0), alpha=0.1)
    optimizer.zero_grad()
    (sum(terms) / len(terms)).backward()
    if step < 4:
        student[2].weight.grad = None
    optimizer.step()
    for t, s in zip(teacher.parameters(), student.parameters()):
        t.data.mul_(0.99).add_(0.01 * s.detach().data)
