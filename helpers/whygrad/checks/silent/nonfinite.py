"""non-finite-gradient: find the operation in which an inf or a NaN starts."""

import math
import re
from typing import NamedTuple

from torch import Tensor

from ...analysis.evidence import NOWHERE, Evidence, Role, probably
from ...analysis.names import summary
from ...compat.nodes import sequence_of
from ...graph import calls
from ...graph.nodes import behind
from ...record.probes import Probe, readable
from ...report.findings import Finding
from ...source import quoting
from ...source.sites import Site

_FIXES = {
    "sqrt|pow|std|hypot": "Keep the argument above zero: `x.clamp(min=1e-6)`.",
    "acos|asin|atanh|arc|logit|erfinv": "Clamp the argument to just inside its range.",
    "softmax|sumexp": "Mask with a large finite number, and leave one entry of each row open.",
    "log|kl_div": "Clamp the argument above zero, or use `log_softmax` or `logsigmoid`.",
    "exp|sinh|cosh": "Clamp the argument, or use `softplus` or `logsumexp`.",
    "div|reciprocal|atan2": "Keep the divisor away from zero: `x / y.clamp(min=1e-6)`.",
}
_MASK = (
    "Masking the result with `torch.where` won't help: zero times inf is NaN. Mask the argument."
)
# Backward through these reads no value, so it passes a NaN among their inputs by.
_BLIND = calls.ADDITIONS | calls.words("neg __getitem__ view reshape flatten to float cat stack")


class Origin(NamedTuple):
    """The operation in which it starts."""

    name: str
    site: Site | None
    sequence: int  # of its last node
    why: str
    fix: str
    unsure: bool
    entry: Role = NOWHERE


def explain(evidence: Evidence, params: list[Tensor], until: int, arrival: Role) -> Finding:
    """`until` is the time of the last backward pass that may have made it."""
    trace, names, last = evidence.trace, evidence.named(params), evidence.pass_at(until)
    probes = [probe for probe in evidence.record.probes if evidence.since <= probe.time <= until]
    origin = _made(probes) or _brought_in(evidence, last) or _met(probes)
    roots = [] if last is None else [ref() for ref in trace.ops[last].inputs]
    message = f"the gradient of {summary(names)} is inf or NaN"
    if origin is None:
        seen = next((probe.site for probe in probes if _is_nan(probe.forward[0])), None)
        return evidence.finding(
            "non-finite-gradient",
            message,
            NOWHERE,
            [(seen, "already NaN here"), arrival],
            names=names,
            why="No operation that we probe made it, so the inputs or weights probably held one.",
            fix="Check the batch with `torch.isfinite`, and try a lower learning rate.",
            roots=roots,
        )
    starting, subject = (origin.site, "starts here"), quoting.quote(origin.site, f"`{origin.name}`")
    return evidence.finding(
        "non-finite-gradient",
        f"{message}, {probably(origin.unsure)}because of {subject}",
        starting,
        [origin.entry, arrival],
        names=names,
        why=origin.why,
        fix=origin.fix,
        note=_MASK,
        roots=roots,
        marks=[(node, starting) for node in behind(roots) if sequence_of(node) == origin.sequence],
    )


def _made(probes: list[Probe]) -> Origin | None:
    """An operation was given finite numbers, forward or backward, and returned others."""
    # An inf that is masked further on is harmless, so it must also have left its operation.
    forward = [p for p in probes if _spoils(*p.forward) and not _finite(p.backward[1])]
    softmaxes = [probe for probe in probes if "softmax" in probe.name]
    forward += [p for p in softmaxes if _is_nan(p.forward[1]) and not _is_nan(p.forward[0])]
    backward = [p for p in probes if p.backward[0] is not None and _spoils(*p.backward)]
    backward = [probe for probe in backward if not _is_nan(probe.forward[0])]
    if not (suspects := sorted(forward, key=lambda probe: probe.time) or backward):
        return None
    first, name = suspects[0], suspects[0].name.strip("_")
    why = f"`{name}` is finite here, but its derivative is not."
    if forward:
        why = f"`{name}` turned finite numbers into inf or NaN, and backward passed them on."
    fixes = (fix for words, fix in _FIXES.items() if re.search(words, name))
    fix = next(fixes, "Keep its argument where its derivative is finite.")
    unsure = len({probe.site for probe in suspects}) > 1 or "softmax" in name
    return Origin(name, first.site, first.sequence, why, fix, unsure)


def _brought_in(evidence: Evidence, backward: int | None) -> Origin | None:
    """A batch or a constant holds a NaN, and the first operation to multiply by it spreads it."""
    trace = evidence.trace
    history = set() if backward is None else set(trace.history(trace.roots_of(backward)))
    entries = (
        (index, tensor)
        for index in sorted(history)
        for ref in trace.ops[index].inputs
        if trace.ops[index].name != "where"  # That is how a NaN is kept out.
        if readable(tensor := ref()) and not tensor.requires_grad and tensor.isnan().any()  # type: ignore[union-attr]
    )
    entry, data = next(entries, (None, None))
    if (index := entry) is None:
        return None
    while trace.ops[index].name in _BLIND and (users := history & {*trace.consumers[index]}):
        index = min(users)
    op, name = trace.ops[index], evidence.name(data)
    why = f"{f'`{name}`' if name else 'The data'} holds NaN, and backward multiplies by it here."
    fix = "Drop or replace the missing values before they meet anything that requires grad."
    entering = (trace.site(entry), "the NaN comes in here") if index != entry else NOWHERE
    return Origin(op.name.strip("_"), op.site, op.last - 1, why, fix, True, entering)


def _met(probes: list[Probe]) -> Origin | None:
    """The first to be given an infinity is near whatever made it. Masks for softmax are meant."""
    for probe in probes:
        if _is_nan(probe.forward[0]):
            break
        if not _finite(probe.forward[0]) and not re.search("softmax|sumexp", probe.name):
            name = probe.name.strip("_")
            why = f"`{name}` is the first operation that we saw being given an infinity."
            fix = "Look just before it. If it is meant, use a large finite number."
            return Origin(name, probe.site, probe.sequence, why, fix, True)
    return None


def _finite(total: Tensor | None) -> bool:
    return total is None or math.isfinite(total.item())


def _is_nan(total: Tensor | None) -> bool:
    return total is not None and math.isnan(total.item())


def _spoils(entering: Tensor | None, leaving: Tensor | None) -> bool:
    return _finite(entering) and not _finite(leaving)
