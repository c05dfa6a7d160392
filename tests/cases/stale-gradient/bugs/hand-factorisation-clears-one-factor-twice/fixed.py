import numpy as np
import torch

torch.manual_seed(0)

rng = np.random.default_rng(0)
truth = rng.normal(size=(12, 2)) @ rng.normal(size=(2, 9))
rows, columns = np.nonzero(rng.random(truth.shape) < 0.6)
ratings = torch.tensor(truth[rows, columns], dtype=torch.float32)

user_factors = (0.3 * torch.randn(12, 2)).requires_grad_()
item_factors = (0.3 * torch.randn(9, 2)).requires_grad_()
offset = torch.zeros((), requires_grad=True)


def sweep(rate):
    predicted = (user_factors[rows] * item_factors[columns]).sum(1) + offset
    error = (predicted - ratings).square().mean()
    error.backward()

    user_factors.data -= rate * user_factors.grad
    item_factors.data -= rate * item_factors.grad
    offset.data -= rate * offset.grad

    user_factors.grad.zero_()
    item_factors.grad.zero_()
    offset.grad.zero_()
    return error.item() ** 0.5


for epoch in range(16):
    print(epoch, f"rmse {sweep(0.4):.3f}")
