"""A custom Function leaves PyTorch for NumPy in both directions and returns exact gradients."""

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(42)


class Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx, matrix, rhs):
        answer = torch.from_numpy(np.linalg.solve(matrix.detach().numpy(), rhs.detach().numpy()))
        ctx.save_for_backward(matrix, answer)
        return answer

    @staticmethod
    def backward(ctx, grad):
        matrix, answer = ctx.saved_tensors
        back = torch.from_numpy(np.linalg.solve(matrix.detach().numpy().T, grad.numpy()))
        return -back @ answer.T, back


stiffness = nn.Parameter(torch.zeros(4))
opt = torch.optim.Adam([stiffness], lr=0.1)
coupling = 0.1 * torch.ones(4, 4)
for step in range(10):
    forces = torch.randn(4, 6)
    shift = Solve.apply(torch.diag(stiffness.exp()) + coupling, forces)
    loss = F.mse_loss(shift, forces / 2)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
