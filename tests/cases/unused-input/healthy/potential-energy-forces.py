import torch
import torch.nn as nn

torch.manual_seed(73)
centers = torch.linspace(0, 3, 8)
pair_net = nn.Sequential(nn.Linear(8, 16), nn.Softplus(), nn.Linear(16, 1))
opt = torch.optim.Adam(pair_net.parameters(), 1e-2)
i, j = torch.triu_indices(4, 4, 1)

def learned(r):
    return pair_net(torch.exp(-2 * (r[..., None] - centers) ** 2)).squeeze(-1)

def energy_forces(fn, pos, training=False):
    pos = pos.clone().requires_grad_()
    E = fn((pos[:, i] - pos[:, j]).norm(dim=-1)).sum(1)
    return E, -torch.autograd.grad(E.sum(), pos, create_graph=training)[0]

def batch(n):
    pos = torch.randn(n, 4, 3) * .7
    E, F = energy_forces(lambda r: .5 * (r - 1.2) ** 2, pos)
    return pos, E.detach(), F

val, val_forces = batch(10), []
for epoch in range(4):
    pair_net.train()
    for n in (8, 8, 8, 1):
        pos, E, F = batch(n)
        Ep, Fp = energy_forces(learned, pos, True)
        loss = .1 * (Ep - E).pow(2).mean() + (Fp - F).pow(2).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
    pair_net.eval()
    val_forces.append(energy_forces(learned, val[0])[1])
    print(epoch, (val_forces[-1] - val[2]).abs().mean().item())
