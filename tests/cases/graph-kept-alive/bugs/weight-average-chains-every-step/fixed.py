import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Averager:
    def __init__(self, model, decay):
        self.decay = decay
        self.shadow = {name: p.detach().clone() for name, p in model.named_parameters()}

    def update(self, model):
        for name, p in model.named_parameters():
            self.shadow[name] = self.decay * self.shadow[name] + (1 - self.decay) * p.detach()


velocity = nn.Sequential(nn.Linear(3, 24), nn.SiLU(), nn.Linear(24, 2))
optimizer = torch.optim.AdamW(velocity.parameters(), lr=5e-3)
averager = Averager(velocity, 0.9)

for step in range(28):
    data, noise, t = torch.randn(32, 2) * 0.2 + 1, torch.randn(32, 2), torch.rand(32, 1)
    loss = F.mse_loss(velocity(torch.cat([noise.lerp(data, t), t], 1)), data - noise)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    averager.update(velocity)
    if step % 7 == 0:
        print(step, loss.item())

velocity.load_state_dict(averager.shadow)
