"""Impossible alignments give an infinite loss that CTC zeroes."""

import torch
from torch import nn

torch.manual_seed(3)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


net = mlp(4, 4)
opt = torch.optim.AdamW(net.parameters(), lr=0.01)
ctc = nn.CTCLoss(zero_infinity=True)


def make_batch():
    frames = torch.randn(6, 3, 4)
    labels = torch.randint(1, 4, (3, 3))
    return frames, labels, torch.tensor([6, 6, 2]), torch.tensor([3, 2, 3])


for step in range(10):
    frames, labels, frame_counts, label_counts = make_batch()
    logp = net(frames).log_softmax(-1)
    opt.zero_grad()
    loss = ctc(logp, labels, frame_counts, label_counts)
    loss.backward()
    opt.step()
