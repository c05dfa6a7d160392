"""The optimizer exists only to host a learning-rate schedule; sign descent does the updating."""
import torch
from torch.optim.lr_scheduler import CosineAnnealingLR

torch.manual_seed(38)
STEPS = 20
model = torch.nn.Linear(4, 2)
host = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.08)
cosine = CosineAnnealingLR(host, STEPS)
X = torch.randn(30, 4)

log = []
for _ in range(STEPS):
    loss = (model(X) - X[:, 2:]).square().mean()
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for p in model.parameters():
            p -= cosine.get_last_lr()[0] * p.grad.sign()
    host.step()  # keeps the scheduler's call-order check quiet
    cosine.step()
    log.append(loss.item())
assert log[-1] < log[0]
