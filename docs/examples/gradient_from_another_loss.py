import torch
from torch import nn

generator, critic = nn.Linear(2, 4), nn.Linear(4, 1)
opt_g, opt_c = (torch.optim.SGD(m.parameters(), lr=0.01) for m in (generator, critic))
for _ in range(10):
    fake = generator(torch.randn(8, 2))
    (-critic(fake).mean()).backward()
    opt_g.step()
    opt_g.zero_grad()
    # right: opt_c.zero_grad()
    (critic(fake.detach()) - critic(torch.randn(8, 4))).mean().backward()
    opt_c.step()
    opt_c.zero_grad()
