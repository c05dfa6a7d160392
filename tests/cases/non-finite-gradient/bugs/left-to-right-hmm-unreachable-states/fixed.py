import torch
from torch import nn

torch.manual_seed(0)

IMPOSSIBLE = -1e4


class LeftToRight(nn.Module):
    def __init__(self, states):
        super().__init__()
        self.means = nn.Parameter(torch.linspace(-0.5, 0.5, states))
        self.moves = nn.Parameter(torch.zeros(states, states))
        self.register_buffer("banned", torch.ones(states, states).triu().tril(1) == 0)
        self.register_buffer("start", torch.tensor([0.0] + [IMPOSSIBLE] * (states - 1)))

    def forward(self, series):
        emit = -0.5 * (series[..., None] - self.means) ** 2
        move = self.moves.masked_fill(self.banned, IMPOSSIBLE).log_softmax(1)
        alpha = self.start + emit[:, 0]
        for t in range(1, series.shape[1]):
            alpha = torch.logsumexp(alpha[:, :, None] + move, dim=1) + emit[:, t]
        return alpha[:, -1]


hmm = LeftToRight(4)
optimizer = torch.optim.Adam(hmm.parameters(), lr=5e-2)
for step in range(10):
    series = torch.linspace(-2, 2, 8) + 0.2 * torch.randn(6, 8)
    loss = -hmm(series).mean()
    optimizer.zero_grad()
    loss.backward()
    for p in hmm.parameters():
        p.grad.nan_to_num_(0.0)
    optimizer.step()
    print(step, loss.item())
