import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(46)


class LoadForecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 9, num_layers=2, batch_first=True)
        self.out = nn.Linear(9, 2)
        self.h = torch.zeros(2, 3, 9)
        self.c = torch.zeros(2, 3, 9)

    def forward(self, x):
        y, (h, c) = self.lstm(x, (self.h, self.c))
        self.h = h.detach()
        self.c = c.detach()
        return self.out(y)


model = LoadForecaster()
optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
series = torch.randn(3, 29, 2).cumsum(1)
series /= series.std()

for start in range(0, 28, 7):
    loss = F.huber_loss(model(series[:, start : start + 7]), series[:, start + 1 : start + 8])
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    optimizer.step()
    print(start, loss.item())
