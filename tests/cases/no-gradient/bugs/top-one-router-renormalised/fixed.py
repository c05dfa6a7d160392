import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class SwitchLayer(nn.Module):
    def __init__(self, width, experts, k):
        super().__init__()
        self.k = k
        self.router = nn.Linear(width, experts, bias=False)
        self.experts = nn.ModuleList(nn.Linear(width, width) for _ in range(experts))

    def forward(self, tokens):
        logits = self.router(tokens)
        gates, chosen = logits.softmax(-1).topk(self.k, dim=-1)
        self.load = torch.bincount(chosen.flatten(), minlength=len(self.experts))
        every = torch.stack([F.gelu(expert(tokens)) for expert in self.experts], 1)
        picked = every.gather(1, chosen[..., None].expand(-1, -1, tokens.shape[-1]))
        return tokens + (gates[..., None] * picked).sum(1)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(30, 12)
        self.moe = SwitchLayer(12, experts=3, k=1)
        self.out = nn.Linear(12, 5)

    def forward(self, ids):
        return self.out(self.moe(self.embed(ids)))


model = Tagger()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
for step in range(14):
    ids = torch.randint(30, (48,))
    loss = F.cross_entropy(model(ids), ids % 5)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, round(loss.item(), 3), model.moe.load.tolist())
