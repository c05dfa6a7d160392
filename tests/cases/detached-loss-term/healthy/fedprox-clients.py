import copy
import numpy as np
import torch
from torch import nn

np.random.seed(100); torch.manual_seed(100)
clients = []
for n in (17, 24, 9):
    x = np.random.randn(n, 6) + np.random.randn(6) * .5
    clients.append((torch.tensor(x).float(), torch.tensor(x[:, 0] > x[:, 1]).long()))
server = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 2))

def local_update(x, y, mu):
    net = copy.deepcopy(server)
    opt = torch.optim.SGD(net.parameters(), lr=0.1)
    batch_loss = []
    for xb, yb in zip(x.split(8), y.split(8)):
        prox = 0.0
        if mu > 0:
            for w, w0 in zip(net.parameters(), server.parameters()):
                prox += (w - w0.detach()).pow(2).sum()
        loss = nn.functional.cross_entropy(net(xb), yb) + mu / 2 * prox
        net.zero_grad()
        loss.backward()
        opt.step()
        batch_loss.append(loss.item())
    return net.state_dict(), sum(batch_loss) / len(batch_loss)

share = [len(y) / 50 for _, y in clients]
for rnd in range(4):
    states, losses = zip(*[local_update(x, y, 0.1 if rnd else 0) for x, y in clients])
    server.load_state_dict({k: sum(s * st[k] for s, st in zip(share, states)) for k in states[0]})
    print('Round {:2d}, loss {:.3f}'.format(rnd, np.dot(share, losses)))
