"""One GradScaler, two optimizers, two microbatches a step, and a high initial scale."""
import torch
from torch import nn

torch.manual_seed(53)
enc, dec = nn.Linear(6, 4), nn.Linear(4, 6)
opts = [torch.optim.SGD(enc.parameters(), 0.05), torch.optim.Adam(dec.parameters(), 0.01, fused=True)]
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24, growth_interval=5)
e0, d0 = enc.weight.detach().clone(), dec.weight.detach().clone()

for micro in range(40):
    x = torch.randn(8, 6)
    with torch.autocast("cpu", dtype=torch.float16):
        loss = nn.functional.mse_loss(dec(enc(x).tanh()), x) / 2
    scaler.scale(loss).backward()
    if micro % 2:
        for o in opts:
            scaler.step(o)
            o.zero_grad()
        scaler.update()

assert not e0.equal(enc.weight) and not d0.equal(dec.weight)
assert enc.weight.isfinite().all() and dec.weight.isfinite().all()
