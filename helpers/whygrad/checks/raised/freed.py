"""graph-freed: backward walked into a graph that an earlier backward had used up."""

from typing import NamedTuple

from ...analysis.evidence import NOWHERE, ticked
from ...analysis.failure import Failure
from ...analysis.trace import Trace
from ...compat.nodes import Node, is_checkpointed, saved_tensors, sequence_of
from ...report.findings import Finding
from ...source import quoting, variables

_WHY = "A backward pass frees what the graph saved, all the way down to the leaves."
_RETAIN = "PyTorch suggests `retain_graph=True`."


class Reuse(NamedTuple):
    """How the failed pass came into a freed graph. The numbers are operations."""

    freer: int  # the earlier backward pass
    carrier: int  # Its result leads into the freed graph.
    user: int | None  # It took that result, unless the failed pass did so itself.
    name: str | None  # of that result
    stepped: bool  # An optimizer has stepped since the earlier pass.


def graph_freed(failure: Failure) -> Finding:
    trace = failure.trace
    freers = _freers(trace, trace.passes[:-1])
    spent = (node for node in failure.nodes if trace.op_of(node) in freers and _is_freed(node))
    node = max(spent, key=sequence_of, default=None) if freers else None
    if node is None or (made := trace.op_of(node)) is None:
        return _unobserved(failure)
    freer = freers[made]
    looped = trace.ops[freer].site == failure.site and _ran_forward_again(trace, made, freer)
    carrier, user = _carrier(trace, trace.passes[-1], made, freer, looped)
    name = _carrier_name(failure, carrier, user)
    reuse = Reuse(freer, carrier, user, name, any(step > freer for step in trace.steps))
    return _carried_over(failure, reuse, node) if looped else _shared(failure, reuse, node)


def _carried_over(failure: Failure, reuse: Reuse, node: Node) -> Finding:
    """The same line ran backward in an earlier iteration, and something was kept from then."""
    trace, tensor = failure.trace, ticked(reuse.name, "a tensor")
    since = [index for index in trace.passes if index > reuse.freer]
    previous = sum(trace.ops[index].site == failure.site for index in since) == 1
    when = "the previous iteration" if previous else "an earlier iteration"
    message = f"{tensor} comes from {when}, whose graph backward has already freed"
    earlier_users = [index for index in trace.consumers[reuse.carrier] if index < reuse.freer]
    if trace.site(reuse.user) in map(trace.site, earlier_users):  # It may be older than that.
        message = f"{tensor} is kept from {when}, whose backward has already freed its graph"
    repeated = {op.site for op in trace.ops[reuse.freer :]}
    if once := not any(op.site in repeated for op in trace.ops[: reuse.carrier + 1]):
        message = f"{tensor} was computed once, before the loop, and backward has freed its graph"
    harm = "That keeps the old graph, and every pass goes through it again."
    if once:
        harm = "That is right if every pass should go through it: no step comes between them."
    if reuse.stepped:
        harm = "That keeps a graph built before the last step: it fails, or uses old weights."
    made, freeing = (
        trace.site(reuse.carrier),
        (failure.site, "freed here in an earlier iteration"),
    )
    reusing = (trace.site(reuse.user), "used again here, in this iteration")
    cause, related = freeing, [(made, "made here"), reusing]
    if "." in (variables.assigned(made) or ""):  # Stored on an object: mend it there.
        cause, related = (made, "stored here with its graph"), [reusing, freeing]
    return failure.finding(
        "graph-freed",
        message,
        cause,
        related,
        names=[reuse.name],
        why=_WHY,
        fix=f"If {ticked(reuse.name, 'it')} is data from now on, store it with `.detach()`. "
        "If it should train what made it, compute it again in every iteration.",
        note=f"{_RETAIN} {harm}",
        roots=failure.roots,
        marks=[(node, freeing), (failure.nodes[0], failure.needing)],
    )


def _shared(failure: Failure, reuse: Reuse, node: Node) -> Finding:
    """Two backward passes go through one forward pass."""
    trace, loss = failure.trace, failure.loss(failure.roots)
    earlier, tensor = trace.ops[reuse.freer], ticked(reuse.name, "a tensor")
    message = (
        f"{quoting.quote(earlier.site, 'an earlier backward pass')} freed the graph "
        f"behind {tensor}, which {loss} also needs"
    )
    fix = (
        f"If the first loss should not train what made {ticked(reuse.name, 'that tensor')}, give "
        "it a detached copy. If both should, add the losses and call backward once."
    )
    note = f"{_RETAIN} On the first call, that is right too: no step comes between the two."
    if reuse.stepped:
        note = (
            f"{_RETAIN} Then the first loss's gradient still lands upstream, and the step between "
            "the two passes may overwrite weights that the second needs."
        )
    if tensor == loss:
        message = f"backward has already been run on {loss}, and has freed its graph"
        fix = "Run the forward pass again, or pass `retain_graph=True` to the first call."
        note = "That won't help if a step comes between: it overwrites the weights."
        note = note if reuse.stepped else ""
    if earlier.name == "autograd.grad":
        fix = "Pass `create_graph=True` if a loss uses this gradient, else `retain_graph=True`."
        note = "With `retain_graph=True` alone, a loss built on that gradient trains nothing."
    freeing, making = (earlier.site, "freed here"), (trace.site(reuse.carrier), "made here")
    return failure.finding(
        "graph-freed",
        message,
        freeing,
        [making, (trace.site(reuse.user), "used again here"), failure.needing],
        names=[reuse.name],
        why=f"{_WHY} It follows the graph, whatever the optimizers hold.",
        fix=fix,
        note=note,
        lesson="03_retain_graph_disjoint_optimizers",
        roots=failure.roots,
        marks=[(node, freeing), (failure.nodes[0], failure.needing)],
    )


def _ran_forward_again(trace: Trace, made: int, freer: int) -> bool:
    """False where one line runs backward on one loss after another of the same forward pass."""
    if not any(op.made_nodes for op in trace.ops[freer:]):
        return False
    new = [index for index in trace.history(trace.roots_of(trace.passes[-1])) if index > freer]
    only_scaled = all(len(trace.ops[index].tracked) == 1 for index in new)
    if not only_scaled or any(step > freer for step in trace.steps):
        return True
    carrier, _ = _carrier(trace, trace.passes[-1], made, freer, looped=True)
    return carrier in trace.history(trace.roots_of(freer))


def _is_freed(node: Node) -> bool:
    hidden = "CopySlices" in node.name() or is_checkpointed(node)
    return hidden or any(saved.is_freed for saved in saved_tensors(node))


def _freers(trace: Trace, passes: list[int]) -> dict[int, int]:
    """For each operation, the first backward pass that went through it without retaining it."""
    freers: dict[int, int] = {}
    for index in passes:
        detail = trace.ops[index].detail
        if detail.frees:
            ran = trace.history(trace.roots_of(index), skip=freers)
            if detail.wanted:  # Only the paths that lead to its `inputs` were run.
                ran = [*trace.dependents(set(map(id, detail.wanted)), within=ran)]
            freers.update((op, index) for op in ran if op not in freers)
    return freers


def _carrier(
    trace: Trace, backward: int, made: int, freer: int, looped: bool
) -> tuple[int, int | None]:
    """The operation whose result leads the failed pass into the freed graph, and its user."""
    tainted = trace.dependents((), [made])
    shared = set(trace.history(trace.roots_of(freer)))
    # An iteration begins where the forward pass starts to repeat itself.
    repeats = {trace.ops[index].site for index in trace.origins(trace.roots_of(freer))}
    later = range(freer, backward)
    begins = next((index for index in later if trace.ops[index].site in repeats), freer)
    old = range(begins) if looped else shared
    for user in [backward, *trace.history(trace.roots_of(backward))]:
        for link in trace.links[user]:
            if link.parent in tainted and link.parent in old:
                return link.parent, None if user == backward else user
    return made, None


def _carrier_name(failure: Failure, carrier: int, user: int | None) -> str | None:
    """By now the variable may hold this iteration's value, made by the same line."""
    ops = failure.trace.ops
    links = [] if user is None else failure.trace.links[user]
    used = {id(link.ref) for link in links if link.parent == carrier}
    slot = next((i for i, ref in enumerate(ops[carrier].outputs) if id(ref) in used), 0)
    first = ops[carrier]
    again = [op for op in ops[:carrier:-1] if (op.site, op.name) == (first.site, first.name)]
    results = (op.outputs[slot]() for op in [first, *again[:8]] if slot < len(op.outputs))
    return next(filter(None, map(failure.names.of, results)), None) or failure.variable(carrier)


def _unobserved(failure: Failure) -> Finding:
    loss, cause, why = failure.loss(failure.roots), NOWHERE, _WHY
    fix = (
        "Detach whatever is kept from an earlier iteration. If two losses share a forward pass, "
        "add them and call backward once."
    )
    if failure.in_checkpoint and len(failure.trace.passes) == 1:  # The user's first.
        regions = (op.detail.function for op in reversed(failure.trace.ops))
        cause = (next(filter(None, regions), None), "probably frees it, in a pass of its own")
        why = "Each reentrant checkpoint runs backward through any tensor that it has captured."
        fix = "Pass `use_reentrant=False`, or give that tensor to `checkpoint` as an argument."
    return failure.finding(
        "graph-freed",
        f"part of the graph behind {loss} was freed by an earlier backward pass",
        cause,
        [failure.needing],
        names=[],
        why=why,
        fix=fix,
        sought="the earlier pass",
        roots=failure.roots,
    )
