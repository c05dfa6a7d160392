"""The trainer keeps its latest result as it is, and detached copies for the record."""
from dataclasses import dataclass, field
from typing import Optional
import torch
from torch import Tensor, nn


@dataclass
class Result:
    loss: Tensor
    logits: Tensor

    def detached(self) -> "Result":
        return Result(self.loss.detach(), self.logits.detach())


@dataclass
class State:
    last: Optional[Result] = None
    best: Optional[Result] = None
    history: list = field(default_factory=list)


torch.manual_seed(54)
net, state = nn.Linear(4, 3), State()
opt = torch.optim.NAdam(net.parameters(), 0.05)
x = torch.randn(30, 4)
for _ in range(25):
    logits = net(x)
    state.last = Result(nn.functional.cross_entropy(logits, x[:, :3].argmax(1)), logits)
    opt.zero_grad()
    state.last.loss.backward()
    opt.step()
    state.history.append(state.last.detached())
    if state.best is None or state.last.loss < state.best.loss:
        state.best = state.last
assert state.best.loss < state.history[0].loss
