import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(23)


def orthogonality(model):
    penalty = 0.0
    for name, weight in model.state_dict().items():  # culprit
        if name.endswith("weight"):
            gram = weight @ weight.T  # culprit
            penalty = penalty + (gram - torch.eye(len(gram))).square().sum()
    return penalty


model = nn.Sequential(nn.Linear(13, 8), nn.Tanh(), nn.Linear(8, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5)

for step in range(10):
    x = torch.randn(19, 13)
    y = x[:, :3].argmax(1)
    logits = model(x)
    loss = F.cross_entropy(logits, y) + 0.1 * orthogonality(model)  # culprit
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item(), logits.detach().argmax(1).eq(y).sum().item())
