"""Critic warm-up: the joint loss is always computed, but the actor only steps once the baseline has settled."""
import torch
from torch import nn
from torch.distributions import Categorical

torch.manual_seed(34)
actor, critic = nn.Linear(3, 3), nn.Linear(3, 1)
pi_opt = torch.optim.Adam(actor.parameters(), 0.02)
vf_opt = torch.optim.Adam(critic.parameters(), 0.05)
marks = [m.weight.detach().clone() for m in (actor, critic)]
CRITIC_WARMUP = 22

for update in range(30):
    obs = torch.randn(32, 3)
    dist = Categorical(logits=actor(obs))
    act = dist.sample()
    adv = obs.gather(1, act[:, None]).squeeze(1) - critic(obs).squeeze(1)
    loss = adv.square().mean() - (dist.log_prob(act) * adv.detach()).mean()
    pi_opt.zero_grad()
    vf_opt.zero_grad()
    loss.backward()
    vf_opt.step()
    if update >= CRITIC_WARMUP:
        pi_opt.step()

assert not marks[0].equal(actor.weight) and not marks[1].equal(critic.weight)
