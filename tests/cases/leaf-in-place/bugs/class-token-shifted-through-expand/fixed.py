import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(11)


class TinyViT(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(1, 8, 3, 3)
        self.cls = nn.Parameter(torch.randn(1, 1, 8))
        self.position = nn.Parameter(0.1 * torch.randn(1, 5, 8))
        self.block = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)
        self.head = nn.Linear(8, 3)

    def forward(self, images):
        x = self.patches(images).flatten(2).transpose(1, 2)
        x += self.position[:, 1:]
        token = self.cls.expand(len(x), -1, -1)
        token = token + self.position[:, :1]
        return self.head(self.block(torch.cat([token, x], 1))[:, 0])


vit = TinyViT()
optimizer = torch.optim.AdamW(vit.parameters(), lr=1e-3)
for step in range(3):
    loss = F.cross_entropy(vit(torch.randn(1, 1, 6, 6)), torch.tensor([step]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
