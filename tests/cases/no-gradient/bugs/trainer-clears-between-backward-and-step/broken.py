import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(44)


class Trainer:
    def __init__(self, model):
        self.model = model
        self.optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        self.norms = []

    def update(self, x, y):
        loss = F.poisson_nll_loss(self.model(x).squeeze(1), y)
        loss.backward()
        self.norms.append(nn.utils.clip_grad_norm_(self.model.parameters(), 2.0))
        self.model.zero_grad()  # culprit
        self.optimizer.step()  # culprit
        return loss.detach()


model = nn.Sequential(nn.Linear(5, 13), nn.SiLU(), nn.Linear(13, 1))
trainer = Trainer(model)
for step in range(12):
    x = torch.randn(26, 5)
    counts = torch.poisson(x[:, 0].exp())
    print(step, trainer.update(x, counts).item(), trainer.norms[-1].item())
