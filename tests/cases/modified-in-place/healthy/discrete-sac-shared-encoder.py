"""Discrete SAC: only the critic trains the encoder, and all backwards precede all steps."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(14)

encoder = nn.Sequential(nn.Conv2d(2, 3, 3, 2), nn.Flatten(), nn.LayerNorm(27), nn.Tanh())
q_head, pi_head = nn.Linear(27, 4), nn.Linear(27, 4)
critic = nn.Sequential(encoder, q_head)
target = copy.deepcopy(critic).requires_grad_(False)
log_alpha = nn.Parameter(torch.tensor(-1.0))
optimizers = [torch.optim.Adam(p, lr=1e-3) for p in (critic.parameters(), pi_head.parameters(), [log_alpha])]

for step in range(11):
    frames, following = torch.rand(2, 8, 2, 7, 7)
    action, reward = torch.randint(4, (8, 1)), torch.randn(8, 1)
    alpha = log_alpha.exp()
    with torch.no_grad():
        logp = pi_head(encoder(following)).log_softmax(1)
        backup = reward + 0.97 * (logp.exp() * (target(following) - alpha * logp)).sum(1, keepdim=True)
    h = encoder(frames)
    q, logp = q_head(h), pi_head(h.detach()).log_softmax(1)
    entropy = -(logp.exp() * logp).sum(1).mean()
    losses = [
        F.mse_loss(q.gather(1, action), backup),
        -(logp.exp() * q.detach()).sum(1).mean() - alpha.detach() * entropy,
        alpha * (entropy.item() - 0.7),
    ]
    for loss in losses:
        loss.backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        torch._foreach_lerp_(list(target.parameters()), list(critic.parameters()), 0.02)
