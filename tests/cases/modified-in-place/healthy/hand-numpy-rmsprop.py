"""Autograd supplies gradients; NumPy owns the weights and updates them after backward."""
import numpy as np
import torch

rng = np.random.default_rng(18)
torch.manual_seed(18)
arrays = [rng.normal(size=s) * 0.4 for s in [(3, 7), (7, 1)]]
originals = [a.copy() for a in arrays]
tensors = [torch.from_numpy(a).requires_grad_() for a in arrays]
caches = [np.zeros_like(a) for a in arrays]

for n in range(24):
    x = torch.from_numpy(rng.normal(size=(20, 3)))
    cost = (torch.sigmoid(x @ tensors[0]) @ tensors[1] - x[:, [1]]).abs().mean()
    cost.backward()
    for a, t, c in zip(arrays, tensors, caches):
        g = t.grad.numpy()
        c[:] = 0.9 * c + 0.1 * g**2
        a -= 0.01 * g / (np.sqrt(c) + 1e-8)
        g.fill(0)

for t, o in zip(tensors, originals):
    assert not np.allclose(t.detach().numpy(), o)
