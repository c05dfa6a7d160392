import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(46)


class TwoTowers(nn.Module):
    def __init__(self):
        super().__init__()
        self.audio = nn.Linear(14, 6)
        self.text = nn.Linear(9, 6)
        self.log_scale = nn.Parameter(torch.tensor(2.0))

    def forward(self, audio, text):
        a, t = F.normalize(self.audio(audio)), F.normalize(self.text(text))
        scale = self.log_scale.exp()
        return scale * a @ t.T


model = TwoTowers()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
pairs = torch.arange(11)
for step in range(10):
    audio = torch.randn(11, 14)
    logits = model(audio, audio[:, :9])
    loss = (F.cross_entropy(logits, pairs) + F.cross_entropy(logits.T, pairs)) / 2
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    model.log_scale.data.clamp_(0, 4.6)
    print(step, loss.item())
