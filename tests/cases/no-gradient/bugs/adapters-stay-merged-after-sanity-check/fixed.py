import torch
import torch.nn.functional as F
from torch import nn

from lowrank_fixed import LowRankLinear

torch.manual_seed(0)


class Trainer:
    def __init__(self, model):
        self.model = model
        trainable = [p for p in model.parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW(trainable, lr=1e-2)

    @torch.no_grad()
    def evaluate(self, x, y):
        self.model.eval()
        accuracy = (self.model(x).argmax(1) == y).float().mean().item()
        self.model.train()
        return accuracy

    def fit(self, x, y):
        print("sanity check", self.evaluate(x[:16], y[:16]))
        for xb, yb in zip(x.split(8), y.split(8)):
            self.optimizer.zero_grad()
            F.cross_entropy(self.model(xb), yb).backward()
            self.optimizer.step()
        print("final", self.evaluate(x, y))


model = nn.Sequential(LowRankLinear(6, 10, rank=2), nn.GELU(), nn.Linear(10, 2))
features = torch.randn(96, 6)
trainer = Trainer(model)
trainer.fit(features, (features[:, 0] > features[:, 1]).long())
