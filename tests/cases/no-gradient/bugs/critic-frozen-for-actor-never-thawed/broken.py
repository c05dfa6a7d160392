import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(42)

encoder = nn.Linear(5, 6)
actor = nn.Sequential(nn.Linear(6, 2), nn.Tanh())
critic = nn.Sequential(nn.Linear(8, 12), nn.ELU(), nn.Linear(12, 1))
actor_opt = torch.optim.Adam(actor.parameters(), lr=1e-3)
critic_opt = torch.optim.Adam([*encoder.parameters(), *critic.parameters()], lr=1e-2)


def update_actor(obs):
    critic.requires_grad_(False)  # culprit
    with torch.no_grad():
        z = encoder(obs)
    loss = -critic(torch.cat([z, actor(z)], 1)).mean()
    actor_opt.zero_grad()
    loss.backward()
    actor_opt.step()


def update_critic(obs, act, reward):
    loss = F.mse_loss(critic(torch.cat([encoder(obs), act], 1)), reward)
    critic_opt.zero_grad()
    loss.backward()
    critic_opt.step()
    return loss.item()


for t in range(12):
    obs, act = torch.randn(24, 5), torch.rand(24, 2) * 2 - 1
    update_actor(obs)
    print(t, update_critic(obs, act, -(act - obs[:, :2]).abs().sum(1, keepdim=True)))
