import torch

points = torch.rand(4, 3, requires_grad=True)
distances = torch.cdist(points, torch.zeros(1, 3))  # wrong
# right: distances = points.square().sum(1).sqrt()
(forces,) = torch.autograd.grad(distances.sum(), points, create_graph=True)
forces.square().sum().backward()
