import torch
from torch import nn

torch.manual_seed(0)


def generate(policy, prompts, length):
    tokens = prompts
    with torch.inference_mode():  # culprit
        for _ in range(length):
            following = policy(tokens[:, -1]).softmax(-1).multinomial(1)
            tokens = torch.cat([tokens, following], dim=1)  # culprit
    return tokens


policy = nn.Sequential(nn.Embedding(8, 10), nn.Tanh(), nn.Linear(10, 8))
optimizer = torch.optim.Adam(policy.parameters(), lr=1e-2)

for step in range(5):
    tokens = generate(policy, torch.randint(8, (12, 1)), length=4)  # culprit
    reward = (tokens[:, 1:] % 2).float().mean(1)
    log_probs = policy(tokens[:, :-1]).log_softmax(-1).gather(2, tokens[:, 1:, None])
    loss = -((reward - reward.mean()) * log_probs.sum((1, 2))).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, reward.mean().item())
