import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Codec(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(8, 12), nn.Tanh(), nn.Linear(12, 4))
        self.decoder = nn.Linear(4, 8)

    def quantise(self, code):
        return code + (torch.round(code * 8) / 8 - code).detach()

    def forward(self, x):
        return self.decoder(self.quantise(self.encoder(x)))


model = Codec()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for step, x in enumerate(torch.randn(12, 16, 8)):
    loss = F.mse_loss(model(x), x)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} distortion {loss.item():.4f}")
