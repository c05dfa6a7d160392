import torch
import torch.nn.functional as F

torch.manual_seed(0)


def layer(inputs, outputs):
    weight = (torch.randn(inputs, outputs) / inputs**0.5).requires_grad_()
    return weight, torch.zeros(outputs, requires_grad=True)


w_in, b_in = layer(2, 12)
w_mid, b_mid = layer(12, 12)
w_out, b_out = layer(12, 2)
parameters = [w_in, b_in, w_mid, b_mid, w_out, b_out]
velocities = [torch.zeros_like(p) for p in parameters]


def predict(points):
    hidden = torch.tanh(torch.tanh(points @ w_in + b_in) @ w_mid + b_mid)
    return hidden @ w_out + b_out


points = torch.randn(80, 2)
inside = (points.norm(dim=1) < 1).long()
for epoch in range(18):
    loss = F.cross_entropy(predict(points), inside)
    for p in parameters:
        p.grad = None
    loss.backward()
    with torch.no_grad():
        for p, velocity in zip(parameters, velocities):
            velocity.mul_(0.9).add_(p.grad)
            p.sub_(0.1 * velocity)
    print(epoch, round(loss.item(), 4))
