import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class PatchModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.patch = nn.Linear(4, 8)
        self.positions = nn.Parameter(0.02 * torch.randn(5, 8))
        self.norm = nn.LayerNorm(8)
        self.head = nn.Linear(8, 2)

    def forward(self, patches):
        tokens = self.patch(patches) + self.positions
        return self.head(F.gelu(self.norm(tokens)).mean(1))


def decay_groups(model):
    decayed, plain = [], []
    for name, parameter in model.named_parameters():
        if name.endswith("weight") and "norm" not in name:
            decayed.append(parameter)
        else:
            plain.append(parameter)
    return [{"params": decayed, "weight_decay": 0.05}, {"params": plain, "weight_decay": 0.0}]


model = PatchModel()
optimizer = torch.optim.AdamW(decay_groups(model), lr=1e-2)

for step in range(10):
    patches = torch.randn(16, 5, 4)
    loss = F.cross_entropy(model(patches), (patches[:, 0, 0] > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
