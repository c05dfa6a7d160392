import torch
from torch import nn

torch.manual_seed(10)

policy = nn.Sequential(nn.Linear(8, 12), nn.Tanh(), nn.Linear(12, 5))
optimizer = torch.optim.RMSprop(policy.parameters(), lr=3e-3)
baseline, log = 0.0, []

for step in range(15):
    context = torch.randn(18, 8)
    dist = torch.distributions.Categorical(logits=policy(context))
    arm = dist.sample()
    reward = context.gather(1, arm[:, None]).squeeze(1)
    gain = (dist.log_prob(arm) * (reward - baseline)).mean()
    baseline += 0.1 * (reward.mean().item() - baseline)
    entropy = dist.entropy().mean().item()  # culprit
    loss = -gain - 0.05 * entropy  # culprit
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    log.append({"loss": loss.item(), "entropy": entropy})

print(log[0], log[-1])
