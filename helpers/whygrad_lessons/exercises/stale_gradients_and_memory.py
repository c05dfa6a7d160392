"""Each step must apply the mean gradient of two batches, and no graph may be kept."""

import copy
import weakref
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import Verdict, checker, close


class _Token:
    """Hung on a graph's node, it lives as long as that graph."""


@checker({"second time": "a backward pass walks into an earlier batch's graph."})
def check(epoch: Callable[..., float | Tensor]) -> Verdict:
    model, inputs, targets = nn.Linear(3, 1), torch.randn(12, 4, 3), torch.randn(12, 4, 1)

    def train(size: int, stride: int, lr: float) -> tuple[Tensor, Tensor]:
        """Step on the last `size` of every `stride` batches."""
        net, losses = copy.deepcopy(model), []
        optimizer = torch.optim.SGD(net.parameters(), lr=lr)
        for x, y in zip(inputs.split(stride), targets.split(stride), strict=True):
            optimizer.zero_grad()
            losses.append(F.mse_loss(net(x[-size:]), y[-size:]))
            losses[-1].backward()
            optimizer.step()
        return net.weight, torch.stack(losses).mean()

    right, right_mean = train(2, 2, lr=0.1)
    mistakes = {
        "the first of each two batches is lost. When is `.grad` cleared?": train(1, 2, lr=0.05),
        "a step applies the sum of two gradients, and should apply their mean.": train(
            2, 2, lr=0.2
        ),
    }
    graphs, most_alive = weakref.WeakSet(), [0]

    def mark(module: nn.Module, args: object, output: Tensor) -> None:
        if output.grad_fn is not None:
            output.grad_fn.metadata["token"] = token = _Token()
            graphs.add(token)
            most_alive.append(len(graphs))

    model.register_forward_hook(mark)
    batches = list(zip(inputs, targets, strict=True))
    mean = epoch(model, torch.optim.SGD(model.parameters(), lr=0.1), batches)
    if not close(model.weight, right):
        hints = (hint for hint, (weight, _) in mistakes.items() if close(model.weight, weight))
        return Verdict(False, next(hints, "the steps are wrong. Clear `.grad` once for each step."))
    if max(most_alive) > len(batches) / 2:
        return Verdict(False, "the steps are right, but the total holds every graph until the end.")
    if not close(torch.as_tensor(mean).float(), right_mean):
        return Verdict(False, "return the mean of the batches' losses.")
    return Verdict(True, "the same steps as with batches twice the size, and no graph is kept.")
