"""graph-kept-alive: a model in eval mode runs with grad on, and its results pile up in a list."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from torch import Tensor

from ...analysis.evidence import Evidence
from ...compat.nodes import Node
from ...compat.tensors import base_of
from ...graph.nodes import leaves, walk
from ...record.history import Record
from ...source import search
from .docket import Suspicion

MANY = 8  # results, each with a graph of its own
_KEY = "whygrad.hoard"


class Hoards:
    """Looks during a lull in backward passes, which is where an evaluation loop runs."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.last_pass = self.stride = 0  # its time, and the longest wait between two
        self.seen: set[str] = set()
        self.pending: set[str] = set()  # holders whose graphs may yet get a backward pass

    def note_backward(self, tips: Iterable[Node | None]) -> None:
        now = self.record.time
        self.stride = max(self.stride, now - self.last_pass) if self.last_pass else 0
        self.record.backward_due, self.last_pass = now + 4 * (self.stride or now), now
        if self.pending:
            self.pending -= {node.metadata.get(_KEY) for node in walk(tips)}

    def check(self) -> Iterator[Suspicion]:
        since = self.last_pass
        self.record.backward_due = self.record.time + (self.record.time - since) // 4 + 1
        ops = [op for op in self.record.ops(since) if op.made_nodes and op.outputs]
        alive = Counter((op.site, op.name) for op in ops if op.outputs[0]() is not None)
        if max(alive.values(), default=0) < MANY:
            return
        evidence = Evidence(self.record, since=since)
        holders: defaultdict[str, list[Tensor]] = defaultdict(list)
        for name, tensor in evidence.names.tensors.values():
            if not base_of(tensor).is_leaf and (holder := re.sub(r"\[\d+\].*", "", name)) != name:
                holders[holder].append(tensor)
        for holder, held in holders.items():
            if holder not in self.seen and len(held) >= MANY and _are_evaluations(evidence, held):
                yield self._suspicion(evidence, holder, held)

    def _suspicion(self, evidence: Evidence, holder: str, held: list[Tensor]) -> Suspicion:
        self.seen.add(holder)
        self.pending.add(holder)
        for node in map(_tip, held):
            node.metadata[_KEY] = holder
        stored = search.stores_into(holder, evidence.files(), is_item=True)
        making = (evidence.trace.made_at(held[-1]), "made here")
        finding = evidence.finding(
            "graph-kept-alive",
            f"`{holder}` keeps a whole graph alive for each result of a model in eval mode",
            (stored, "probably stored here") if stored else making,
            [making],
            names=[holder],
            why="`eval()` does not stop autograd, so each result holds all of its activations.",
            fix="Evaluate under `torch.no_grad()`.",
            count=len(held),
        )
        # By then, a backward pass that wanted them has come, or the list is plainly too long.
        record, lull = self.record, self.record.time - self.last_pass
        steps, time = record.steps + 2, record.time + 32 * lull

        def verdict(ending: bool) -> bool | None:
            if holder not in self.pending:
                return False
            return ending or record.steps > steps or record.time > time or None

        return Suspicion(finding, verdict)


def _tip(tensor: Tensor) -> Node:
    return base_of(tensor).grad_fn  # Reading a view's can change the graph.


def _are_evaluations(evidence: Evidence, held: list[Tensor]) -> bool:
    """Each is from a run of its own of the same weights, unlike the layers' outputs in one run."""
    first, last = (walk([_tip(tensor)]) for tensor in (held[0], held[-1]))
    shared = set(first) & set(last)
    weights = leaves(shared)
    return 0 < len(weights) == len(shared) and all(map(evidence.names.is_in_eval, weights))
