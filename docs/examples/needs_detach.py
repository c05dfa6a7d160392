import torch

scores = torch.nn.Linear(4, 1)(torch.randn(8, 4))
print(scores.numpy().mean())  # wrong
# right: print(scores.detach().numpy().mean())
