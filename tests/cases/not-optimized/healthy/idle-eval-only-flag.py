"""A train/eval script run in evaluation mode; setup builds the optimizer either way."""
from types import SimpleNamespace
import torch
from torch import nn


def run_epoch(model, batches, optimizer=None):
    model.train(optimizer is not None)
    total = 0.0
    for x, y in batches:
        with torch.set_grad_enabled(optimizer is not None):
            loss = nn.functional.cross_entropy(model(x), y)
        if optimizer is not None:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        total += loss.item()
    return total / len(batches)


args = SimpleNamespace(evaluate=True, lr=0.1)
torch.manual_seed(27)
model = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))
optimizer = torch.optim.SGD(model.parameters(), args.lr)
state = {k: v.clone() for k, v in model.state_dict().items()}
data = [(torch.randn(8, 5), torch.randint(3, (8,))) for _ in range(14)]
print(run_epoch(model, data, None if args.evaluate else optimizer))
assert all(torch.equal(v, state[k]) for k, v in model.state_dict().items())
