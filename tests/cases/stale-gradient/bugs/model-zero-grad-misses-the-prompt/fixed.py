import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(15, 6)
        self.rnn = nn.GRU(6, 8, batch_first=True)
        self.head = nn.Linear(8, 2)

    def forward(self, prompt, tokens):
        inputs = torch.cat([prompt.expand(len(tokens), -1, -1), self.embed(tokens)], dim=1)
        return self.head(self.rnn(inputs)[0].mean(1))


model = Reader()
prompt = nn.Parameter(0.1 * torch.randn(1, 2, 6))
optimizer = torch.optim.Adam([prompt, *model.parameters()], lr=1e-2)

for step in range(10):
    tokens = torch.randint(15, (16, 4))
    loss = F.cross_entropy(model(prompt, tokens), tokens[:, 0] % 2)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
