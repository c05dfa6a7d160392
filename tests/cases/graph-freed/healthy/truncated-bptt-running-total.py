"""The loss total and hidden state keep their graph for one window, then both are cut."""
import torch
from torch import nn

torch.manual_seed(56)
WINDOW = 8
cell, readout = nn.LSTMCell(1, 6), nn.Linear(6, 1)
params = [*cell.parameters(), *readout.parameters()]
old = [p.detach().clone() for p in params]
opt = torch.optim.Adam(params, 0.02)
wave = torch.sin(torch.arange(81) * 0.4).view(-1, 1, 1)

state, total = None, 0
for t in range(80):
    state = cell(wave[t], state)
    total += (readout(state[0]) - wave[t + 1]).square().sum()
    if (t + 1) % WINDOW == 0:
        opt.zero_grad()
        total.backward()
        opt.step()
        state, total = tuple(s.detach() for s in state), 0

assert not any(map(torch.equal, old, params))
