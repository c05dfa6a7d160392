"""A sensor feed sometimes delivers inf. Such steps are detected by the gradient norm and dropped."""
import torch
from torch import nn

torch.manual_seed(51)
model = nn.Sequential(nn.Linear(3, 8), nn.SiLU(), nn.Linear(8, 1))
opt = torch.optim.Adam(model.parameters(), 0.01)
w = model[0].weight.detach().clone()
dropped = 0

for n in range(24):
    x = torch.randn(10, 3)
    y = x[:, :1].clone()
    if n in (0, 9, 10, 23):
        x[3, 1] = float("inf")
    nn.functional.mse_loss(model(x), y).backward()
    if nn.utils.clip_grad_norm_(model.parameters(), 5.0).isfinite():
        opt.step()
    else:
        dropped += 1
    opt.zero_grad()

assert dropped == 4 and not w.equal(model[0].weight)
assert all(p.isfinite().all() for p in model.parameters())
