import torch

model = torch.nn.Linear(4, 1)
image = torch.rand(4, requires_grad=True) * 255  # wrong
# right: image = (torch.rand(4) * 255).detach().requires_grad_()
model(image).backward()
print(image.grad.sign())
