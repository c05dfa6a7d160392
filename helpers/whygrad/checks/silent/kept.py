"""graph-kept-alive: graphs that backward has finished with pile up."""

import gc
import re
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import islice
from weakref import WeakSet

from torch import Tensor

from ...analysis.evidence import Evidence, Role
from ...compat.nodes import Node
from ...compat.tensors import base_of
from ...graph.nodes import walk
from ...record.history import Op, Record
from ...report.findings import Finding
from ...source import search
from .docket import Suspicion

SUSPICIOUS = 5  # iterations whose graphs are still alive


class Mark:
    """Lives as long as the node whose metadata holds it. Nodes refuse weak references."""

    def __init__(self, iteration: int) -> None:
        self.iteration = iteration


class KeptGraphs:
    """Counts the iterations whose graphs are still alive after their backward pass."""

    certain = 12
    why = "A tensor with a history holds on to all of it, so memory grows with each step."

    def __init__(self) -> None:
        self.marks: WeakSet[Mark] = WeakSet()
        self.key = f"whygrad {id(self)}"
        self.counts: deque[int] = deque(maxlen=6)
        self.peak = self.passes = self.found_at = 0
        self.iteration, self.threshold, self.chained = -1, SUSPICIOUS, False

    def check(self, record: Record, op: Op, nodes: list[Node]) -> Iterator[Suspicion]:
        self.passes += 1
        if not op.detail.frees or not nodes:
            return
        iteration = record.steps if record.optimizers else self.passes
        self._mark(self._ends(record, nodes), iteration)
        if iteration == self.iteration:
            return
        self.iteration = iteration
        if self._alive() >= self.threshold:
            self.threshold *= 4  # Looking is slow, so look seldom.
            gc.collect()  # A cycle that is only waiting for the collector is no leak.
            if self._alive() >= SUSPICIOUS and (finding := self._finding(Evidence(record))):
                self.threshold, self.found_at = sys.maxsize, self.passes
                yield Suspicion(finding, lambda ending: self._verdict(finding, ending))
        self.counts.append(self._alive())
        self.peak = max(self.peak, self.counts[-1])

    def _ends(self, record: Record, nodes: list[Node]) -> list[Node]:
        """Whatever is kept keeps all that it came from, so mark both ends of the graph."""
        far = (n for n in reversed(nodes) if n.next_functions and self.key not in n.metadata)
        return [nodes[0], *islice(far, 1)]

    def _mark(self, nodes: list[Node], iteration: int) -> None:
        self.marks.add(mark := Mark(iteration))
        for node in nodes:
            node.metadata.setdefault(self.key, mark)

    def _alive(self) -> int:
        return len({mark.iteration for mark in self.marks})

    def _is_bounded(self) -> bool:
        """A window, or a short list. A total that is reset at each epoch is still a leak."""
        steady = len(self.counts) == 6 and len(set(self.counts)) == 1
        emptied = not self.chained and self.peak <= SUSPICIOUS + 1 and self.counts[-1] < self.peak
        return self.peak < self.certain and (steady or emptied)

    def _verdict(self, finding: Finding, ending: bool) -> bool | None:
        if self._is_bounded():
            return False
        finding.count = self.peak
        waited = self.passes > self.found_at + 4 * self.certain
        return self.peak >= self.certain or waited or ending or None

    def _finding(self, evidence: Evidence) -> Finding | None:
        holders: defaultdict[str, set[int]] = defaultdict(set)
        chain: Tensor | None = None
        seen: set[Node] = set()
        for name, tensor in evidence.names.tensors.values():
            nodes = walk([tensor.grad_fn], seen=seen) if not tensor.is_leaf else []
            held = {mark.iteration for node in nodes if (mark := node.metadata.get(self.key))}
            if len(held) >= SUSPICIOUS - 2:
                holder, chain = name, tensor
                break
            holders[re.sub(r"\[\d+\].*", "", name)] |= held
        else:
            holder = max(holders, key=lambda name: len(holders[name]), default="")
            if len(holders[holder]) < SUSPICIOUS - 2:
                return None  # Held by a library, or by nothing that we can name.
        self.chained = chain is not None
        cause = _storing(evidence, holder) if chain is None else _growth(evidence, chain)
        return evidence.finding(
            "graph-kept-alive",
            f"`{holder}` keeps the graph of every iteration alive",
            cause,
            names=[holder],
            why=self.why,
            fix="Keep `.detach()` of the tensor, or `.item()` of a single number.",
        )


class UnusedGraphs(KeptGraphs):
    """The same for graphs that no backward pass has used, such as a validation loss's."""

    certain = 300  # An episode's log-probabilities rightly wait a long time for theirs.
    why = "No backward pass has freed these graphs, so each holds all of its activations."
    time = 0

    def _ends(self, record: Record, nodes: list[Node]) -> list[Node]:
        ops = record.ops(max(self.time, record.time - 1000))
        self.time, used = record.time, {None, *nodes}
        alive = (ref() for op in reversed(ops) if op.made_nodes for ref in op.outputs)
        ends = (base_of(tensor).grad_fn for tensor in alive if tensor is not None)
        return list(islice((node for node in ends if node not in used), 16))

    def _is_bounded(self) -> bool:
        return super()._is_bounded() or self.counts[-1] < self.peak - 2


def _storing(evidence: Evidence, holder: str) -> Role:
    """The line that adds to `holder`. If that uses another name for it, where an item is made."""
    if site := search.stores_into(holder, evidence.files(), is_item=True):
        return site, "probably stored here"
    items = (t for name, t in evidence.names.tensors.values() if name.startswith(f"{holder}["))
    return next(
        filter(None, map(evidence.trace.made_at, items)), None
    ), "what it keeps is made here"


def _growth(evidence: Evidence, total: Tensor) -> Role:
    """The line that adds a new link to the chain in every iteration."""
    trace = evidence.trace
    sites = [trace.site(index) for index in trace.history([trace.maker(total)])]
    counts = Counter(sites)
    return next((site for site in sites if counts[site] > 1), None), "grows here"
