import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(8, 8)

    def forward(self, x):
        out = self.inner(x)
        out = out + x
        return F.relu(out)


def record_norm(module, grad_input, grad_output):
    norms.append(grad_output[0].norm().item())


norms = []
model = nn.Sequential(nn.Linear(4, 8), Block(), nn.Linear(8, 2))
model[1].inner.register_full_backward_hook(record_norm)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(5):
    x = torch.randn(16, 4)
    loss = F.cross_entropy(model(x), (x[:, 0] > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("largest gradient norm", max(norms))
