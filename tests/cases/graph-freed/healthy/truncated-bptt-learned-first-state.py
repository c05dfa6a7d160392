"""Truncated BPTT: the learned first state gets a gradient only in each epoch's first window."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(20)


class CharModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(13, 6)
        self.gru = nn.GRU(6, 11)
        self.out = nn.Linear(11, 13)
        self.first_state = nn.Parameter(torch.zeros(1, 1, 11))

    def forward(self, tokens, state):
        if state is None:
            state = self.first_state.repeat(1, tokens.size(1), 1)
        y, state = self.gru(self.embed(tokens), state)
        return self.out(y), state


model = CharModel()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
text = torch.randint(13, (33, 3))
for epoch in range(2):
    state = None
    for i in range(0, 32, 4):
        logits, state = model(text[i : i + 4], state)
        loss = F.cross_entropy(logits.flatten(0, 1), text[i + 1 : i + 5].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        state = state.detach()
