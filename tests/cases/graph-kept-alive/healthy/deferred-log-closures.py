"""Log lines are lazy closures over recent losses, rendered and dropped every fifth step."""
import torch

torch.manual_seed(55)
net = torch.nn.Sequential(torch.nn.Linear(3, 6), torch.nn.Mish(), torch.nn.Linear(6, 1))
opt = torch.optim.Adagrad(net.parameters(), 0.1)
w = net[0].weight.detach().clone()
pending = []

def train_step(n):
    x = torch.randn(12, 3)
    loss = (net(x) - x[:, 2:]).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    pending.append(lambda: f"{n}: {loss.item():.3f}")

for n in range(30):
    train_step(n)
    if len(pending) == 5:
        print(" | ".join(line() for line in pending))
        pending.clear()

assert not pending and not w.equal(net[0].weight)
