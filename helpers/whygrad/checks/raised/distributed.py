"""DistributedDataParallel's errors. All evidence is this rank's own: nothing here communicates."""

import re
from collections.abc import Iterable

from torch import Tensor
from torch.nn.parallel import DistributedDataParallel as DDP

from ...analysis.cuts import find_cuts
from ...analysis.evidence import NOWHERE
from ...analysis.failure import Failure
from ...analysis.names import summary
from ...analysis.trace import Trace, tokens_of
from ...compat.sharding import reduced_parameters
from ...graph.calls import FLAG_SETTERS
from ...report.findings import LESSONS, Finding


def unfinished_reduction(failure: Failure) -> Finding:
    trace, model = failure.trace, failure.subject
    listed = re.search(r"indices which did not receive grad for rank (\d+):([\d ]+)", failure.text)
    indices = listed[2].split() if listed else []
    reduced = [*reduced_parameters(model).values()] if isinstance(model, DDP) else []
    params = [param for index, param in enumerate(reduced) if str(index) in indices]
    if not listed and any(param.grad is not None for param in reduced):  # Lightning drops the list.
        params = [param for param in reduced if param.grad is None]
    names, tokens = failure.named(params), tokens_of(params)
    last = next((index for index in _passes(trace) if _uses(trace, index, reduced)), None)
    touches = [op for op in trace.ops if not tokens.isdisjoint(map(id, op.inputs))]
    birth = failure.record.created.get(id(params[0])) if params else None

    cause, why, note = (birth and birth.site, "made here"), "The loss did not use these.", ""
    fix = "If they are never needed, remove or freeze them before wrapping the model."
    if params and not any(param.requires_grad for param in params):
        switches = [op.site for op in touches if op.name in FLAG_SETTERS]
        cause = (switches[-1] if switches else None, "frozen here")
        why = "These were frozen after DDP had listed them."
        fix = "Freeze them before wrapping the model, or wrap it again afterwards."
    elif last is not None and (cuts := find_cuts(trace, trace.roots_of(last), tokens)):
        cause, why, fix = cuts[0].role, cuts[0].why(trace), cuts[0].fix
        note = (
            "`find_unused_parameters=True` would hide this error, and they would not train. "
            "If they are not meant to, freeze them before wrapping the model."
        )
    else:
        fix += " If their use varies from step to step, pass `find_unused_parameters=True`"
        fix += " in place of `static_graph=True`." if getattr(model, "static_graph", False) else "."
    finding = failure.finding(
        "no-gradient",
        f"DDP is still waiting for the gradient of {summary(names)} from the last backward pass",
        cause,
        [(trace.site(last), "not reached from here"), (failure.site, "noticed here")],
        names=names,
        lesson=LESSONS["reduced-twice"],
        why=f"DDP averages gradients once every parameter has one. {why}",
        fix=fix,
        note=note,
        sought="the cause",
    )
    if finding.rank is None and listed:  # A `finally` has already destroyed the process group.
        finding.rank = int(listed[1])
    return finding


def reduced_twice(failure: Failure) -> Finding:
    trace, (searches, params) = failure.trace, _marked_twice(failure)
    names = failure.named(params) or re.findall(r"with name (\S+) has been", failure.text)
    last, earlier, *_ = *_passes(trace), None, None
    uses = _uses(trace, last, params)
    checkpoints = [site for index in uses if (site := trace.ops[index].detail.function)]

    if earlier and uses and min(uses) < earlier and _uses(trace, earlier, params):
        cause = (trace.site(earlier), "gave the first gradient")
        why = "DDP expects one backward pass for each forward pass."
        fix = "Add the losses, and call backward once."
    elif checkpoints or failure.in_checkpoint:
        cause = (checkpoints[0] if checkpoints else None, "has a backward pass of its own")
        why = "A reentrant checkpoint delivers its weights' gradients separately. " + (
            "`find_unused_parameters=True` cannot see inside it, and had given up on this one."
            if searches
            else "This weight is used more than once, so DDP took the first part for the whole."
        )
        fix = "Pass `use_reentrant=False` to `checkpoint`."
    elif searches and uses:
        cause = (trace.site(uses[0]), "probably not part of what `forward` returned")
        why = "`find_unused_parameters=True` gives up on whatever `forward`'s result does not use."
        fix = "Do this inside the wrapped model's `forward`, and return the result from there."
    else:
        cause = NOWHERE
        why = "DDP expects one gradient for each parameter after each forward pass."
        fix = "Call backward once for each forward pass, and use parameters only inside `forward`."
    return failure.finding(
        "reduced-twice",
        f"DDP marked {summary(names)} as ready twice in one iteration",
        cause,
        [(failure.site, "noticed here")],
        names=names,
        why=why,
        fix=fix,
        sought="the cause",
    )


def _passes(trace: Trace) -> list[int]:
    """The last few backward passes, latest first."""
    return trace.named("backward")[:-9:-1]


def _uses(trace: Trace, backward: int | None, params: Iterable[Tensor]) -> list[int]:
    """The operations through which that pass reaches one of `params`."""
    history = [] if backward is None else trace.history(trace.roots_of(backward))
    return trace.uses(tokens_of(params), history)


def _marked_twice(failure: Failure) -> tuple[bool, list[Tensor]]:
    """Whether its wrapper searches for unused parameters, and the parameter if only one fits."""
    said = re.search(r"Parameter at index (\d+)(?: with name (\S+))?", failure.text)
    fitting = [
        (model.find_unused_parameters, [param])
        for _, model in failure.names.modules.values()
        if said and isinstance(model, DDP)
        for index, (name, param) in enumerate(reduced_parameters(model).items())
        if index == int(said[1]) and said[2] in (None, name)
    ]
    return fitting[0] if len(fitting) == 1 else (False, [])
