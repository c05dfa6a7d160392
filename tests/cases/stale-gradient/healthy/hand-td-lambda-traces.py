"""Semi-gradient TD(lambda) on a random walk, with eligibility traces held in .grad."""
import random
import torch

random.seed(21)
torch.manual_seed(21)
GAMMA, LAMBDA, ALPHA = 0.95, 0.7, 0.1
value = torch.nn.Linear(5, 1)
w_start = value.weight.detach().clone()
onehot = torch.eye(5)

s = 2
for t in range(40):
    v = value(onehot[s])[0]
    v.backward()
    nxt = s + random.choice((-1, 1))
    done = nxt in (-1, 5)
    with torch.no_grad():
        delta = float(nxt == 5) + (0 if done else GAMMA * value(onehot[nxt])[0]) - v
        for p in value.parameters():
            p += ALPHA * delta * p.grad
            p.grad *= 0 if done else GAMMA * LAMBDA
    s = 2 if done else nxt

assert not torch.equal(w_start, value.weight)
