import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Calibrator(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_temperature = nn.Parameter(torch.zeros(()))

    def forward(self, logits):
        return logits / self.log_temperature.exp()


labels = torch.randint(4, (64,))
logits = 3 * torch.randn(64, 4) + 3 * F.one_hot(labels, 4)
calibrator = Calibrator()
optimizer = torch.optim.LBFGS(calibrator.parameters(), lr=0.1, max_iter=4)

for attempt in range(3):
    def closure():
        optimizer.zero_grad()
        loss = F.cross_entropy(calibrator(logits), labels)
        loss.backward()
        return loss

    optimizer.step(closure)
    print(attempt, calibrator.log_temperature.exp().item())
