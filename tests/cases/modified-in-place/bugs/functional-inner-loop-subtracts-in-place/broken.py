import torch
from torch import nn
from torch.func import functional_call

torch.manual_seed(0)
learner = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
meta_opt = torch.optim.Adam(learner.parameters(), lr=1e-3)


def sample_task():
    amplitude, phase = torch.rand(2)
    xs = torch.rand(2, 6, 1) * 4
    return [(x, amplitude * torch.sin(x + phase)) for x in xs]


def task_loss(weights, x, y):
    return (functional_call(learner, weights, (x,)) - y).square().mean()


def adapt(support, steps=2, lr=0.05):
    fast = {name: p.clone() for name, p in learner.named_parameters()}
    for _ in range(steps):
        grads = torch.autograd.grad(task_loss(fast, *support), list(fast.values()), create_graph=True)
        for name, g in zip(list(fast), grads):
            fast[name] -= lr * g  # culprit
    return fast


for outer in range(3):
    tasks = [sample_task() for _ in range(2)]
    meta_loss = torch.stack([task_loss(adapt(support), *query) for support, query in tasks]).mean()
    meta_opt.zero_grad()
    meta_loss.backward()
    meta_opt.step()
    print(outer, meta_loss.item())
