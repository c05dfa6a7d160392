import torch

torch.manual_seed(0)

inputs = torch.randn(40, 3)
targets = inputs @ torch.tensor([1.5, -2.0, 0.5]) + 0.3

weight = torch.randn(3, requires_grad=True)
bias = torch.zeros((), requires_grad=True)
rate = 0.1


def predict(x):
    return x @ weight + bias


for epoch in range(8):
    loss = (predict(inputs) - targets).square().mean()
    loss.backward()
    with torch.no_grad():  # culprit
        weight = weight - rate * weight.grad  # culprit
        bias = bias - rate * bias.grad  # culprit
    print(f"epoch {epoch} loss {loss.item():.4f}")
