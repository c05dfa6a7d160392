import numpy as np
import torch
import torch.nn as nn

torch.manual_seed(69); np.random.seed(69)
net = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))
x_np, t_np = np.random.uniform(-1, 1, (60, 1)), np.random.rand(60, 1)
x0 = torch.linspace(-1, 1, 20)[:, None]
history = []

def d(y, x):
    return torch.autograd.grad(y, x, grad_outputs=torch.ones_like(y), create_graph=True)[0]

def closure():
    net.zero_grad()
    x = torch.tensor(x_np, requires_grad=True).float()
    t = torch.tensor(t_np, requires_grad=True).float()
    u = net(torch.cat([x, t], 1))
    ux = d(u, x)
    f = d(u, t) + u * ux - 0.01 / np.pi * d(ux, x)
    ic = net(torch.cat([x0, 0 * x0], 1)) + torch.sin(np.pi * x0)
    bc = net(torch.tensor(np.c_[np.sign(x_np), t_np]).float())
    loss = f.pow(2).mean() + ic.pow(2).mean() + bc.pow(2).mean()
    history.append(loss.item())
    loss.backward()
    return loss

adam = torch.optim.Adam(net.parameters(), 5e-3)
for _ in range(10):
    closure()
    adam.step()
lbfgs = torch.optim.LBFGS(net.parameters(), max_iter=5, line_search_fn="strong_wolfe")
for _ in range(3):
    lbfgs.step(closure)
print(history[0], history[-1])
