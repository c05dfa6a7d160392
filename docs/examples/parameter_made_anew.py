import torch

image = torch.rand(8, requires_grad=True)
optimizer = torch.optim.SGD([image], lr=0.1)
for _ in range(10):
    loss = image.square().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    image = image.detach().clamp(0, 1).requires_grad_()  # wrong
    # right: with torch.no_grad():
    # right:     image.clamp_(0, 1)
