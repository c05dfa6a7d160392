import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize


def make_flow():
    return nn.Sequential(
        parametrizations.orthogonal(nn.Linear(6, 6)),
        nn.Softplus(),
        nn.Linear(6, 2),
    )


def accumulate(flow, inputs, targets, pieces):
    logged = 0.0
    for x, y in zip(inputs.chunk(pieces), targets.chunk(pieces)):
        with parametrize.cached():
            loss = nn.functional.mse_loss(flow(x), y) / pieces
            loss.backward()
            logged += loss.item()
    return logged


def main():
    torch.manual_seed(0)
    flow = make_flow()
    optimizer = torch.optim.SGD(flow.parameters(), lr=0.1)
    for step in range(3):
        optimizer.zero_grad()
        value = accumulate(flow, torch.randn(12, 6), torch.randn(12, 2), pieces=3)
        optimizer.step()
        print(step, value)


main()
