"""The extra term's gradient must be a tenth of the task's in length, whatever their values."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import Verdict, checker, close, gradients


@checker({"second time": "measuring has freed the graph. Pass `retain_graph=True`."})
def check(total_loss: Callable[[Tensor, Tensor, nn.Module], Tensor]) -> Verdict:
    for size in (30.0, 0.2):
        model, x = nn.Linear(3, 2), torch.randn(8, 3)
        task = F.mse_loss(model(x), x[:, :2])
        extra = size * (model(x).abs().mean() + 5)
        of_task, of_extra = (gradients(term, model.parameters()) for term in (task, extra))
        added = gradients(total_loss(task, extra, model), model.parameters()) - of_task
        if any(param.grad is not None for param in model.parameters()):
            return Verdict(False, "measuring has left a gradient in `.grad`, for the next step.")
        if not added.any():
            return Verdict(False, "`extra` does not pull at all. Is it detached?")
        if not torch.cosine_similarity(added, of_extra, dim=0) > 0.9999:
            return Verdict(False, "add a positive multiple of `extra`, by a weight with no graph.")
        if not close(share := added.norm() / of_task.norm(), torch.tensor(0.1)):
            return Verdict(False, f"`extra` pulls {share:.2g} times as hard as `task`, not 0.1.")
    return Verdict(True, "`extra` pulls a tenth as hard as `task`, however large it is.")
