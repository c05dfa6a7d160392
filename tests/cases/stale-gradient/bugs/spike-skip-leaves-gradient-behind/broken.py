import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(1, 6, batch_first=True)
        self.next = nn.Linear(6, 1)

    def forward(self, series):
        return self.next(self.rnn(series)[0][:, -1])


def batches(count):
    for index in range(count):
        series = torch.sin(torch.rand(8, 1, 1) * 6 + torch.arange(7.0)[:, None] / 2)
        glitch = 400.0 if index % 6 == 3 else 0.0
        yield series[:, :-1], series[:, -1] + glitch


model = Forecaster()
optimizer = torch.optim.RMSprop(model.parameters(), lr=5e-3)

for index, (past, future) in enumerate(batches(18)):
    loss = F.mse_loss(model(past), future)
    loss.backward()  # culprit
    norm = nn.utils.clip_grad_norm_(model.parameters(), 3.0)
    if norm > 50:
        print(f"batch {index}: discarded, gradient norm {norm:.0f}")
        continue  # culprit
    optimizer.step()  # culprit
    optimizer.zero_grad()
    print(f"batch {index}: {loss.item():.3f}")
