import copy
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(78)
enc_q = nn.Sequential(nn.Linear(12, 24), nn.ReLU(), nn.Linear(24, 8))
enc_k = copy.deepcopy(enc_q).requires_grad_(False)
probe = nn.Linear(8, 2)
opt = torch.optim.SGD([*enc_q.parameters(), *probe.parameters()], 0.05, 0.9)
queue, ptr = F.normalize(torch.randn(8, 48), dim=0), 0

for step in range(20):
    x = torch.randn(12, 12)
    q = F.normalize(enc_q(x + .2 * torch.randn_like(x)), dim=1)
    with torch.no_grad():
        for a, b in zip(enc_q.parameters(), enc_k.parameters()):
            b.data = b.data * 0.95 + a.data * 0.05
        k = F.normalize(enc_k(x + .2 * torch.randn_like(x)), dim=1)
    logits = torch.cat([(q * k).sum(1, keepdim=True), q @ queue.clone()], 1)
    logits /= 0.2
    queue[:, ptr:ptr + 12] = k.T
    ptr = (ptr + 12) % 48
    nce = F.cross_entropy(logits, torch.zeros(12, dtype=torch.long))
    online_probe = F.cross_entropy(probe(q.detach()), (x[:, 0] > 0).long())
    opt.zero_grad()
    (nce + online_probe).backward()
    opt.step()
    print(step, nce.item(), online_probe.item(), q.std(0).mean().item())
