import torch

model = torch.nn.Linear(4, 1)
image = torch.rand(4)  # wrong
# right: image = torch.rand(4, requires_grad=True)
model(image).backward()
print(image.grad.sign())
