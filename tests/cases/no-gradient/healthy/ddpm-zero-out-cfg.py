import numpy as np
import torch
import torch.nn as nn

T = 20
betas = np.linspace(1e-3, 0.3, T)
abar = np.cumprod(1 - betas)
def extract(a, t):
    return torch.from_numpy(a)[t].float()[:, None]

class Eps(nn.Module):
    def __init__(self):
        super().__init__()
        self.t, self.y, self.inp = nn.Embedding(T, 24), nn.Embedding(3, 24), nn.Linear(2, 24)
        self.film, self.out = nn.Linear(24, 48), nn.Linear(24, 2)
        for p in [*self.film.parameters(), *self.out.parameters()]:
            p.detach().zero_()
    def forward(self, x, t, y):
        scale, shift = self.film(nn.functional.silu(self.t(t) + self.y(y))).chunk(2, 1)
        return self.out(nn.functional.silu(self.inp(x) * (1 + scale) + shift))

torch.manual_seed(42)
model = Eps()
ema = torch.optim.swa_utils.AveragedModel(model, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.9))
opt = torch.optim.AdamW(model.parameters(), 1e-2)
for step in range(25):
    y = torch.randint(2, (32,))
    x0 = y[:, None] * 2. - 1 + .1 * torch.randn(32, 2)
    y[torch.rand(32) < .15] = 2
    t, noise = torch.randint(T, (32,)), torch.randn(32, 2)
    loss = nn.functional.mse_loss(model(extract(abar ** .5, t) * x0 + extract((1 - abar) ** .5, t) * noise, t, y), noise)
    opt.zero_grad(); loss.backward(); opt.step()
    ema.update_parameters(model)
with torch.inference_mode():
    x, y = torch.randn(8, 2), torch.ones(8).long()
    for s in reversed(range(T)):
        t = torch.full((8,), s)
        e = 1.5 * ema(x, t, y) - .5 * ema(x, t, y + 1)
        x = (x - betas[s] / (1 - abar[s]) ** .5 * e) / (1 - betas[s]) ** .5 + (s > 0) * betas[s] ** .5 * torch.randn_like(x)
print(loss.item(), x.mean(0))
