"""Name the op behind a mismatch: check recorded calls alone, and hold cut values still."""

from contextlib import suppress
from functools import partial
from typing import Any

from ..graph.calls import tensors_in
from ..source.quoting import Place, place
from ..source.sites import site_at
from .differences import Gradients, Point, same
from .rerun import Rerun
from .results import ORDERS, Culprit
from .verdicts import check_all, first_run, widest

CUT = "cuts the graph (as a straight-through estimator does): its result varies, unseen by autograd"
WRITE = "probably changes a value unseen by autograd, as a straight-through estimator does"
INFINITE = "has no finite derivative at some of the values that it is given"
WRITES_GRADIENT = "writes into its incoming gradient, which is used elsewhere too; clone it first"
# PyTorch's other ops differ only by convention: symmetric inputs, implicit reparameterisation.
REALLY_DIFFER = ("ctc_loss", "gumbel_softmax", "fake_quantize", "CheckpointFunction")


Groups = dict[Any, list[Any]]  # by op and site: each call's node, args and kwargs


def find_culprits(checked: Point, failed: list[int]) -> tuple[list[Culprit], str]:
    """The culprits, and a reason to doubt the failure after all, if there is one."""
    point, groups = _recorded(Point, checked.rerun, checked.order)
    custom = [(op, site, group) for (op, site), group in groups.items() if not _is_pytorchs(op)]
    culprits = [c for group in custom for c in _first_wrong(*group, point.order)]
    before, after = ([*each.weights, *each.grads.values()] for each in (checked, point))
    if point.writers and not all(map(partial(same, rtol=1e-6), before, after)):
        for op, site, group in custom:
            if any(node in point.writers for node, *_ in group):
                culprits.append(Culprit(op.__name__, WRITES_GRADIENT, place(site), _backward(op)))
    culprits += _cuts(point, failed)
    if not culprits and any(op.__name__ == "grad" for op, _ in groups):  # A gradient penalty.
        culprits = [c for group in custom for c in _first_wrong(*group, 2)]
    for (op, site), group in {} if culprits else groups.items():
        if _is_pytorchs(op) and (found := _first_wrong(op, site, group[:4], point.order)):
            real = point.broken or any(name in op.__name__ for name in REALLY_DIFFER)
            return found, "" if real else f"PyTorch's {op.__name__} differs, probably by convention"
    writes = [Culprit(op, WRITE, place(site)) for op, site in point.cuts if op == "data"]
    if culprits or writes:
        return culprits or writes, ""
    move, _, claim, length = point.direction(failed[0])
    small, large = (point.probe({failed[0]: move}, step).slope for step in (1, 3e-3 / length))
    steady = small and abs(large - small) < abs(claim - small) / 3
    return [], "" if steady else "no op is wrong by itself; probably rounding swallows small steps"


def not_finite(rerun: Rerun, order: int) -> list[Culprit]:
    """The last op whose own derivative is inf or NaN, since backward meets that first."""
    groups = reversed(_recorded(Gradients, rerun, order)[1].items())
    calls = [(op, site, call) for (op, site), group in groups for call in group[-4:]]
    # An op that is handed inf or NaN probably only passes it on.
    calls.sort(key=lambda entry: not all(x.isfinite().all() for x in tensors_in(entry[2][1])))
    for op, site, call in calls:
        with suppress(Exception):  # Not every op can run outside its program.
            if Gradients(first_run(getattr(op, "apply", op), *call[1:]), order, {}).broken:
                wrong = [] if _is_pytorchs(op) else _first_wrong(op, site, [call], order)
                return wrong or [Culprit(op.__name__, INFINITE, place(site), _backward(op))]
    return []


def _recorded(kind: type[Gradients], rerun: Rerun, order: int) -> tuple[Any, Groups]:
    """Take the gradients again, and keep the calls that lead to the output."""
    calls = rerun.calls = []
    point = kind(rerun, order, {}, guarded=True)
    rerun.calls, nodes = None, {None, *point.nodes}
    groups: Groups = {}
    for index, (op, site, *call) in enumerate(calls):
        if call[0] in nodes or index >= point.in_forward:  # A checkpoint calls again in backward.
            groups.setdefault((op, site), []).append(call)
    return point, groups


def _is_pytorchs(op: Any) -> bool:
    home = getattr(op, "namespace", None) or getattr(op, "__module__", None) or "torch"
    return home.partition(".")[0] in ("torch", "aten")


def _first_wrong(op: Any, site: Any, calls: list[Any], order: int) -> list[Culprit]:
    what, call = ORDERS[order], getattr(op, "apply", op)
    for _, args, kwargs in calls:
        with suppress(Exception):  # Not every op can run outside its program.
            point = widest(first_run(call, args, kwargs), order, guarded=True)
            rows = check_all(point).items()
            wrong = [f"`{r.name}` {_how(point, key)}" for key, r in rows if r.verdict == "fail"]
            if wrong:
                how = "; ".join(f"the {what} for {mistake}" for mistake in wrong)
                return [Culprit(op.__name__, how, place(site), _backward(op))]
    return []


def _backward(op: Any) -> Place | None:
    """The last line of a custom Function's backward."""
    code = getattr(getattr(op, "backward", None), "__code__", None)
    return place(code and site_at(code, len(code.co_code) - 2))


def _how(point: Point, key: int) -> str:
    if key in point.broken or key not in point.grads or not point.grads[key].any():
        return "is not finite" if key in point.broken else "is missing"
    moves = [point.direction(key) for _ in range(3)]
    low, factor, high = sorted(m[2] / (point.probe({key: m[0]}, 1).slope or 1e-300) for m in moves)
    if abs(factor) > 1e100:
        return "is not zero, though the op is flat: a straight-through estimator"
    if min(factor - low, high - factor) < point.tolerance * abs(factor):
        sign = abs(factor + 1) < point.tolerance
        return "has the wrong sign" if sign else f"is {factor:.4g} times the true one"
    x, grad = point.leaves[key].detach(), point.grads[key]
    if [y.shape for y in point.base] == [x.shape]:
        a, b = (
            point.changes({key: m[0]}, 10)[0] / (10 * m[0]) * point.weights[0] for m in moves[:2]
        )
        floor = 1e-4 * float(grad.abs().mean())
        agreed = a.isclose(b, 1e-3, floor)  # Everywhere, if the op works element by element.
        wrong = x[agreed & ~grad.isclose(a, 2e-3, floor)]
        if agreed.sum() > 0.9 * x.numel() > len(wrong) > 0:
            span = (
                f"{len(wrong)} of {x.numel()} elements, from {wrong.min():.3g} to {wrong.max():.3g}"
            )
            return f"is wrong on part of its range: {span}"
    return "is wrong, and not by a constant factor"


def _cuts(point: Point, failed: list[int]) -> list[Culprit]:
    """A cut matters if holding its result still changes the numerical derivative."""
    moves = {key: point.direction(key)[0] for key in failed}
    noise, free, _ = point.probe(moves, 0.1)

    def matter(*cuts: Any) -> bool:
        return abs(point.probe(moves, 0.1, cuts).slope - free) > 100 * noise + 1e-5 * abs(free)

    suspects = point.cuts if point.cuts and matter(*point.cuts) else {}
    return [Culprit(op, CUT, place(site)) for op, site in suspects if matter((op, site))]
