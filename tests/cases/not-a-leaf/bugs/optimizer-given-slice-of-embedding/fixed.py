import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

OLD, ADDED = 12, 3


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(OLD + ADDED, 6)
        self.head = nn.Linear(6, 3)

    def forward(self, tokens):
        return self.head(self.embed(tokens).mean(1))


model = Tagger()
model.head.requires_grad_(False)
trainable = model.embed.weight
is_new = (torch.arange(OLD + ADDED) >= OLD)[:, None]
trainable.register_hook(lambda slope: slope * is_new)
optimizer = torch.optim.SGD([trainable], lr=0.5)

for step in range(5):
    labels = torch.randint(ADDED, (8,))
    tokens = torch.cat([torch.randint(OLD, (8, 3)), OLD + labels[:, None]], dim=1)
    loss = F.cross_entropy(model(tokens), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
