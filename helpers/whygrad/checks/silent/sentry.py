"""Look for inf and NaN wherever they would reach the weights. This check never rests."""

from collections import defaultdict, deque
from collections.abc import Callable

from torch import Tensor
from torch.optim import Optimizer

from ...analysis.evidence import Evidence, Role
from ...compat.modes import is_traced
from ...compat.sharding import local_part
from ...compat.tensors import all_finite
from ...record.history import Record, parameters_of
from ...report.findings import Finding
from ...source.sites import Site
from .docket import PATIENCE
from .nonfinite import explain


class Sentry:
    def __init__(self, record: Record, publish: Callable[[Finding], None]) -> None:
        self.record, self.publish = record, publish
        self.pass_times = deque([0, 0], maxlen=2)  # of the last two backward passes
        self.done = False  # After the first NaN, everything is NaN.
        self.unscalings = 0  # by a GradScaler, since the last step

    def stepping(self, optimizer: Optimizer, since: int, site: Site | None) -> None:
        self.unscalings = 0
        # A fused step that a GradScaler has given `found_inf` will skip itself.
        if not self.done and getattr(optimizer, "found_inf", None) is None:
            broken = broken_gradients(parameters_of(optimizer))
            self._report(broken, since, (site, "enters the weights here"))

    def unscaling(self, inverse_scale: Tensor, site: Site | None) -> None:
        """A GradScaler overflows on purpose, but not again and again at a scale below 1."""
        self.unscalings += 1
        if not self.done and self.unscalings > 2 * PATIENCE and inverse_scale.item() <= 1:
            broken = broken_gradients(self.record.optimized())
            self._report(broken, self.pass_times[0], (site, "every step is skipped here"))

    def updated_by_hand(self, weights: list[Tensor], site: Site | None) -> None:
        """The gradient may be gone by now, or the update may have kept a NaN out."""
        if weights and not self.done:
            suspects = (weights[index] for index in _non_finite([w.detach() for w in weights]))
            broken = [weight for weight in suspects if local_part(weight).isnan().any()]
            self._report(broken, self.pass_times[0], (site, "enters the weights here"))

    def _report(self, params: list[Tensor], since: int, arrival: Role) -> None:
        if params:
            self.done = True
            self.publish(
                explain(Evidence(self.record, since=since), params, self.pass_times[1], arrival)
            )


def broken_gradients(params: list[Tensor]) -> list[Tensor]:
    """The parameters whose gradient is not finite."""
    leaves = [param for param in params if param.is_leaf]
    return [leaves[index] for index in _non_finite([leaf.grad for leaf in leaves])]


def _non_finite(tensors: list[Tensor | None]) -> list[int]:
    """Which of these hold inf or NaN. If none does, this waits for each device once."""
    if is_traced():
        return []
    devices: defaultdict[object, dict[int, Tensor]] = defaultdict(dict)
    for index, tensor in enumerate(tensors):
        if type(tensor) is not Tensor and tensor is not None:
            tensor = local_part(tensor)
        if type(tensor) is Tensor and not tensor.is_sparse and not tensor.is_meta:
            devices[tensor.device][index] = tensor.detach() if tensor.requires_grad else tensor
    suspects = [group for group in devices.values() if not all_finite([*group.values()])]
    return [i for group in suspects for i, tensor in group.items() if not tensor.isfinite().all()]
