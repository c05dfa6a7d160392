"""Dueling DQN with noisy layers: the noise buffers are redrawn in place between updates."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(19)


class Noisy(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.sigma = nn.Parameter(torch.full_like(self.weight, 0.05))
        self.register_buffer("noise", torch.randn_like(self.weight))

    def forward(self, x):
        return F.linear(x, self.weight + self.sigma * self.noise, self.bias)


class Dueling(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.value, self.advantage = nn.Linear(4, 11), Noisy(11, 1), Noisy(11, 4)

    def forward(self, x):
        h = self.body(x).relu_()
        a = self.advantage(h)
        return self.value(h) + a - a.mean(1, keepdim=True)


net, frozen = Dueling(), Dueling()
optimizer = torch.optim.Adam(net.parameters(), lr=2e-3)
for step in range(14):
    if step % 6 == 0:
        frozen.load_state_dict(net.state_dict())
    obs, nxt = torch.randn(2, 10, 4)
    action = net(obs).argmax(1)
    q = net(obs)
    wanted = q.detach().clone()
    wanted[torch.arange(10), action] = obs[:, 0] + 0.9 * frozen(nxt).amax(1).detach()
    optimizer.zero_grad()
    F.smooth_l1_loss(q, wanted).backward()
    optimizer.step()
    for noise in net.buffers():
        noise.normal_()
