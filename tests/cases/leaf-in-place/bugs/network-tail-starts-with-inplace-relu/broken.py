import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

network = nn.Sequential(
    nn.Linear(6, 10),
    nn.ReLU(inplace=True),  # culprit
    nn.Linear(10, 3),
).requires_grad_(False)
front, back = network[:1], network[1:]


def counterfactual(sample, wanted):
    start = front(sample)
    code = start.clone().requires_grad_()
    optimizer = torch.optim.Adam([code], lr=0.1)
    for step in range(6):
        logits = back(code)  # culprit
        loss = F.cross_entropy(logits, wanted) + 0.1 * F.mse_loss(code, start)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return (code.detach() - start).norm().item()


print("distance moved", counterfactual(torch.randn(4, 6), torch.tensor([0, 1, 2, 0])))
