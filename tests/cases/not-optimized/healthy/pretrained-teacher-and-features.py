"""Train a teacher, then distil it under no_grad while its old optimizer is still in scope."""
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(62)
teacher = nn.Sequential(nn.Linear(5, 16), nn.ReLU(), nn.Linear(16, 3))
student = nn.Linear(5, 3)
t_opt, s_opt = torch.optim.Adam(teacher.parameters(), 0.03), torch.optim.Adam(student.parameters(), 0.03)
t0, s0 = teacher[0].weight.detach().clone(), student.weight.detach().clone()

for x in torch.randn(18, 24, 5):
    t_opt.zero_grad()
    F.cross_entropy(teacher(x), x[:, :3].argmax(1)).backward()
    t_opt.step()

teacher.eval()
for x in torch.randn(18, 24, 5):
    with torch.no_grad():
        soft = F.softmax(teacher(x) / 2, 1)
    s_opt.zero_grad()
    (4 * F.kl_div(F.log_softmax(student(x) / 2, 1), soft, reduction="batchmean")).backward()
    s_opt.step()

assert not t0.equal(teacher[0].weight) and not s0.equal(student.weight)
