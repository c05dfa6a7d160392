"""Give each tensor of a call a verdict, retrying wherever a mismatch may be innocent."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from torch.autograd import Function

from ..compat.sharding import local_part
from .differences import Point, Probe, Unmeasurable, same
from .rerun import DOUBLE, SINGLE, Rerun
from .results import Row

STEPS = (1, 0.1, 10, 0.01, 1000)  # Smaller steps cross fewer kinks; larger ones beat rounding.
GROUPS = 8  # A model with many tensors is first checked in this many probes.


def first_run(op: Any, args: Any, kwargs: Any) -> Rerun:
    """Name the call's tensors, and make the call in its own dtype."""
    owner: Any = getattr(op, "__self__", op)
    names, custom = [], isinstance(owner, type(Function))
    with suppress(TypeError, ValueError):  # Built-in functions have no signature.
        found = inspect.signature(getattr(owner if custom else op, "forward", op)).parameters
        takes_ctx = custom and owner.setup_context is Function.setup_context
        names = [p.name for p in found.values() if p.kind < p.VAR_POSITIONAL][takes_ctx:]
    names += [f"input {index}" for index in range(len(names), len(args))]
    roots = dict(zip(names, args, strict=False)) | kwargs
    roots |= {".": owner} if isinstance(owner, torch.nn.Module) else {}
    rerun = Rerun(op, args, kwargs, roots)
    if any(torch.nn.parameter.is_lazy(tensor) for _, tensor in rerun.named.values()):
        raise Unmeasurable("a lazy module has no weights yet; call it once first")
    if any(local_part(tensor) is not tensor for _, tensor in rerun.named.values()):
        raise Unmeasurable("a tensor is sharded; check the model before it is distributed")
    for writable in (False, True):
        rerun.writable = writable
        try:
            with rerun.run():  # This also fills the user's caches in the user's dtype.
                break
        except RuntimeError as error:
            if "leaf Variable" not in str(error) and "not implemented for" not in str(error):
                raise
    rerun.first = False
    return rerun


def widest(rerun: Rerun, order: int, guarded: bool = False) -> Point:
    """In float64, on the CPU if the device has none, or else in float32."""
    devices = {tensor.device for _, tensor in rerun.named.values()}
    rerun.to_cpu = {device.type for device in devices if not _has_float64(device)}
    with suppress(Exception):  # Perhaps an op has no float64. A real error will come again.
        rerun.widen, rerun.eps = DOUBLE, 0.0
        return Point(rerun, order, {}, guarded)
    rerun.widen, rerun.to_cpu = SINGLE, set()
    return Point(rerun, order, {}, guarded)


def _has_float64(device: torch.device) -> bool:
    with suppress(RuntimeError, TypeError):
        return torch.empty(1, dtype=torch.double, device=device).dtype == torch.double
    return False


def check_all(point: Point, progress: Callable[[int, int], Any] = max) -> dict[int, Row]:
    keys = _worth_checking(point)
    if not all(change.norm() <= 1000 * point.rounding for change in point.changes({}, 0)):
        raise Unmeasurable("nondeterministic: two calls with the same seed and inputs differ")
    # A point close by lies on no kink, holds no ties, and has no layer of zeros.
    nearby = cache(lambda: Point(point.rerun, point.order, _nudges(point, keys), point.guarded))
    rows: dict[int, Row] = {}
    size, sure = math.ceil(len(keys) / GROUPS), False
    for index, key in enumerate(keys):
        if len(keys) > 1.5 * GROUPS and index % size == 0:
            rows |= _check_group(point, keys[index : index + size])
        row = rows.get(key) or _check_one(point, key, care=0 if sure else 1)
        untested = row.note == "zero" and not point.grads[key].any()
        if (row.verdict != "pass" or untested) and key not in point.broken:
            if not same(point.leaves[key].detach(), point.rerun.named[key][1]):
                row = Row(row.name, "inconclusive", None, "the call overwrites it")
            elif not (sure and row.verdict == "fail"):
                row = _check_nearby(row, key, nearby)
                sure |= row.verdict == "fail"
        rows[key] = row
        progress(index + 1, len(keys))
    if all(row.note == "unused" for row in rows.values()):
        raise Unmeasurable("nothing to check: the output depends on no tensor that requires grad")
    return {key: rows[key] for key in keys}


def _worth_checking(point: Point) -> list[int]:
    """A computed tensor that is only stored, such as the last hidden state, is rightly detached."""
    rerun, keys = point.rerun, []
    for key, leaf in point.leaves.items():
        tensor = rerun.named[key][1]
        expected = key in rerun.used and (tensor.is_leaf or key in rerun.given)
        if leaf.numel() and (expected or key in point.grads):
            if tensor.layout != torch.strided:
                raise Unmeasurable("a sparse tensor requires grad; detach it to check the others")
            keys.append(key)
    return keys


def _check_nearby(row: Row, key: int, nearby: Callable[[], Point]) -> Row:
    unconfirmed = Row(row.name, "inconclusive", None, "a mismatch is not confirmed nearby")
    try:
        again = _check_one(nearby(), key, care=2)
    except Exception:  # That point lies outside the function's domain.
        again = unconfirmed
    if row.verdict == "pass":
        return again if again.verdict == "fail" and key not in nearby().broken else row
    if again.verdict != "pass":
        return again
    if row.verdict == "fail":
        return unconfirmed
    return again._replace(note="on a kink; checked at a point nearby")


def _nudges(point: Point, keys: list[int]) -> dict[int, torch.Tensor]:
    sizes = {key: point.leaves[key].detach().abs().nan_to_num(0, 0, 0) for key in keys}
    return {k: point.noise(s) * s.where(s > 0, 1) * point.longest for k, s in sizes.items()}


def _check_group(point: Point, keys: list[int]) -> dict[int, Row]:
    """Clear many tensors with one probe. Each is moved so as to count about equally."""
    moves = {key: point.direction(key) for key in keys if key not in point.broken}
    moves = {key: move for key, move in moves.items() if move[1] > point.signal / 10}
    for step in STEPS[:2] if moves else ():
        probe = point.probe({key: move[0] for key, move in moves.items()}, step)
        gap = abs(probe.slope - sum(move[2] for move in moves.values()))
        if all(gap <= point.exact * move[1] for move in moves.values()):
            return {key: Row(point.names[key], "pass", gap / m[1]) for key, m in moves.items()}
        if probe.bend < gap / 50:  # No kink is to blame.
            break
    return {}


def _check_one(point: Point, key: int, care: int) -> Row:
    """Fail only on a smooth mismatch: at one step, at two (`care` 1), or at a large one too."""
    name, errors = point.names[key], [math.inf, math.inf]
    for attempt in range(2):
        move, scale, claim, length = point.direction(key)
        probes: list[Probe] = []
        for step in STEPS:
            probes.append(probe := point.probe({key: move}, step))
            noise, slope, bend = probe
            if key in point.broken:
                verdict = "fail" if bend <= abs(slope) / 50 + 10 * noise else "inconclusive"
                return Row(name, verdict, None, "autograd's gradient is not finite")
            error = (gap := abs(slope - claim)) / (max(scale, abs(slope)) or 1.0)
            if error <= point.exact and scale > 100 * noise:
                return Row(name, "pass", error)
            if step == 1 and max(scale, abs(slope) / 100) <= noise < 1e-9:
                return Row(name, "pass", None, "zero" if key in point.grads else "unused")
            errors[attempt] = min(errors[attempt], error if scale > 100 * noise else math.inf)
            # Trust the smallest steps that rounding allows: large ones can leap a whole wave.
            clear, needed = sorted(p for p in probes if 100 * p.noise < gap), 2 if care else 1
            slack = min(gap, abs(slope) + 5000 * noise) / 50
            if sum(p.bend + abs(p.slope - slope) <= slack for p in clear[-needed:]) == needed:
                # Float32 hidden in an op swallows small steps whole, but not large ones.
                large = point.probe({key: move}, 1e-3 / length).slope if care > 1 else slope
                if error > point.tolerance and not abs(large - claim) < gap / 20:
                    return Row(name, "fail", error, "" if key in point.grads else "no gradient")
                break
    if max(errors) <= point.tolerance:
        return Row(name, "pass", max(errors))
    return Row(name, "inconclusive", None, "a kink, a jump or rounding noise hides the derivative")
