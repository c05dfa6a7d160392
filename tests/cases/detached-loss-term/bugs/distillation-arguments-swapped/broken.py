import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def soft_loss(student_logits, teacher_logits, temperature=2.0):
    log_student = F.log_softmax(student_logits / temperature, dim=1)
    soft_targets = F.softmax(teacher_logits.detach() / temperature, dim=1)  # culprit
    return F.kl_div(log_student, soft_targets, reduction="batchmean") * temperature**2


teacher = nn.Sequential(nn.Linear(6, 24), nn.ReLU(), nn.Linear(24, 3)).requires_grad_(False)
student = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))
optimizer = torch.optim.SGD(student.parameters(), lr=0.1)

for step in range(10):
    x = torch.randn(24, 6)
    logits, guide = student(x), teacher(x)
    hard = F.cross_entropy(logits, x[:, :3].argmax(1))
    soft = soft_loss(guide, logits)  # culprit
    loss = 0.5 * hard + 0.5 * soft
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} hard {hard.item():.3f} soft {soft.item():.3f}")
