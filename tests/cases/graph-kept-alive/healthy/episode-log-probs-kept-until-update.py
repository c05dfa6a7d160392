"""Attached log-probabilities pile up for an episode and are then used."""

import numpy as np
import torch
from torch import nn
from torch.optim import Adam

torch.manual_seed(0)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


class Agent:
    def __init__(self):
        self.net, self.saved, self.rewards = mlp(4, 2), [], []
        self.opt = Adam(self.net.parameters(), lr=0.01)

    def act(self, state):
        dist = torch.distributions.Categorical(logits=self.net(state))
        action = dist.sample()
        self.saved.append(dist.log_prob(action))
        return action.item()

    def finish(self):
        returns = torch.tensor(np.cumsum(self.rewards[::-1])[::-1].copy())
        self.opt.zero_grad()
        loss = -(torch.stack(self.saved) * returns).mean()
        loss.backward()
        self.opt.step()
        del self.saved[:], self.rewards[:]


agent = Agent()

for episode in range(8):
    for state in torch.randn(5 + 4 * episode, 4):
        agent.rewards.append(float(agent.act(state) == (state[0] > 0)))
    agent.finish()
