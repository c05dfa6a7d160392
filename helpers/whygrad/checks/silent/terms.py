"""detached-loss-term: something is added to the loss and cannot affect training."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from torch import nn

from ...analysis.cuts import Cut, cut_at, find_cuts, pictured
from ...analysis.evidence import Evidence, probably, ticked
from ...analysis.trace import Link, Trace, tokens_of
from ...compat.nodes import Node
from ...graph import calls
from ...source import idioms, quoting
from ...source.sites import Site
from .docket import PATIENCE, Suspicion
from .ledger import Backward, Step

# A sum stays a sum through these.
_LINEAR = calls.words("mul mul_ __imul__ div div_ __idiv__ neg mean sum to float")
_GATHERING = calls.ADDITIONS | {"stack"}


def has_sum(root: Node) -> bool:
    """Is the loss a sum, scaled or averaged at most? Only then is the record worth reading."""
    pending = [root]
    for node in islice(pending, 32):
        kind = type(node).__name__
        if kind.startswith(("AddB", "SubB", "RsubB", "StackB")):
            return True
        if kind.startswith(("MulB", "DivB", "NegB", "MeanB", "SumB", "ToCopyB")):
            pending += [child for child, _ in node.next_functions]
    return False


class DeadTerms:
    def __init__(self) -> None:
        self.novelties = -1
        self.looks: Counter[Site | None] = Counter()
        self.sightings: Counter[Site | None] = Counter()
        self.numbers: defaultdict[object, list[tuple[float, float]]] = defaultdict(list)

    def check(self, evidence: Evidence, step: Step) -> Iterator[Suspicion]:
        # A new line may have added a new term.
        if (novelties := evidence.record.sites.novelties) != self.novelties:
            self.novelties, self.looks = novelties, Counter()
        for backward in step.passes:
            self.looks[backward.op.site] += 1
            if self.looks[backward.op.site] > PATIENCE or not backward.adds:
                continue
            for cut, term, adding in self._dead_terms(evidence, step, backward):
                self.sightings[cut.site] += 1
                if self.sightings[cut.site] == 1 and not idioms.is_optional(cut.site):
                    yield self._suspicion(evidence, backward, cut, term, adding)

    def _dead_terms(
        self, evidence: Evidence, step: Step, backward: Backward
    ) -> Iterator[tuple[Cut, int, int]]:
        trace = evidence.trace
        learning = trace.dependents((), _learners(evidence, step))
        sums, terms = _terms(trace, evidence.roots_at(backward.time), learning)
        live = [term for term in terms if term in learning]
        mine = tokens_of(step.params)
        dead = [
            (cuts[0], term, adding)
            for term, adding in terms.items()
            if term not in learning and (cuts := find_cuts(trace, [term], mine))
        ]
        # `hard + soft - soft.detach()`: the constants are there to set the value.
        if any(cut.link.parent in (*live, *sums) and cut.how != "flat" for cut, _, _ in dead):
            return
        yield from (each for each in dead if not _is_meant(trace, *each[:2], live, sums))
        yield from self._numbers(trace, sums, live, mine)

    def _numbers(
        self, trace: Trace, sums: list[int], live: list[int], mine: set[int]
    ) -> Iterator[tuple[Cut, int, int]]:
        """A Python number is added that keeps in proportion to what some `.item()` returns."""
        for adding in sums:
            if not (added := trace.ops[adding].detail.number):
                continue
            above, counted = trace.dependents(mine), set(trace.history(live))
            items: defaultdict[Site | None, list[int]] = defaultdict(list)
            for index in reversed(range(adding)):
                if (op := trace.ops[index]).name == "backward":
                    break
                if op.name in calls.ESCAPES and op.detail.number and op.inputs:
                    items[op.site].append(index)
            for site, indices in items.items():
                seen = self.numbers[trace.ops[adding].site, site]
                seen.append((added, sum(trace.ops[i].detail.number or 0 for i in indices)))
                steady = all(
                    math.isclose(a * seen[0][1], b * seen[0][0], rel_tol=1e-9) for a, b in seen
                )
                if seen[0][0] == seen[0][1] or (steady and len({a for a, _ in seen}) > 1):
                    link = trace.links[indices[0]][0]
                    if link.parent in above and link.parent not in counted:
                        yield cut_at(trace, indices[0], link, 0), link.parent, adding
                    elif not link.tracked and (cuts := find_cuts(trace, [link.parent], mine)):
                        yield cuts[0], indices[0], adding

    def _suspicion(
        self, evidence: Evidence, backward: Backward, cut: Cut, term: int, adding: int
    ) -> Suspicion:
        trace, roots = evidence.trace, backward.roots()
        # Weighting a term hides its name: `0.1 * penalty`.
        scaled = trace.links[term] if trace.ops[term].name in _LINEAR else []
        makers = [term, *(link.parent for link in scaled if len(scaled) == 1)]
        held = (ref() for i in makers if i is not None for ref in trace.ops[i].outputs)
        name = next(
            filter(None, (*map(evidence.variable, makers), *map(evidence.names.of, held))), None
        )
        finding = evidence.finding(
            "detached-loss-term",
            f"{ticked(name, 'a term')} is added to {evidence.loss(roots)} and "
            f"trains nothing, {probably(cut.is_guess)}because of {cut.subject(trace)}",
            cut.role,
            [(trace.site(adding), "added here")],
            names=[name],
            why=f"{cut.why(trace)} The term changes the loss's value, but no gradient.",
            fix=cut.fix,
            roots=roots,
            cuts=pictured(evidence, cut, roots, into=adding),
        )
        # Wait a little, since a parameter that starves behind the same cut is the better finding.
        record = evidence.record
        due = record.steps + 2 * PATIENCE * len(record.optimizers)
        return Suspicion(finding, lambda ending: ending or record.steps >= due or None)


def _learners(evidence: Evidence, step: Step) -> list[int]:
    """Operations that take a parameter, or a graph whose beginning is not on the record."""
    trace, held = evidence.trace, tokens_of(evidence.record.optimized() + step.params)

    def trains(link: Link) -> bool:
        if not link.carries or link.ref is None:
            return False
        return link.parent is None or id(link.ref) in held or isinstance(link.ref(), nn.Parameter)

    return [
        index
        for index, op in enumerate(trace.ops)
        if (op.detail.function and trace.live[index]) or any(map(trains, trace.links[index]))
    ]


def _terms(
    trace: Trace, roots: list[int | None], learning: set[int]
) -> tuple[list[int], dict[int, int]]:
    """Take a loss apart: its additions, and for each term the addition that takes it in."""
    sums: list[int] = []
    terms: dict[int, int] = {}
    pending: list[tuple[int | None, int | None]] = [(r, r) for r in roots if r in learning]
    seen = set()
    while pending:
        index, adding = pending.pop()
        if index is None or adding is None or index in seen:
            continue
        seen.add(index)
        name, links = trace.ops[index].name, trace.links[index]
        variable = [link.parent for link in links if link.parent in learning]
        if index in learning and name in _GATHERING:
            sums.append(index)
            pending += [(link.parent, index) for link in links]
        elif index in learning and name in _LINEAR and len(variable) == 1:
            sums.append(index)
            pending.append((variable[0], adding))
        else:
            terms[index] = adding
    return sums, terms


def _is_meant(trace: Trace, cut: Cut, term: int, live: list[int], sums: list[int]) -> bool:
    """A baseline, a straight-through term, or the constant part of a loss against a target."""
    if cut.how == "first-order" and trace.ops[cut.index].name == "autograd.grad":
        return False
    if (
        cut.how == "softmax-of-one" or trace.ops[term].detail.number == 0
    ):  # A batch of one, or no weight.
        return True
    if cut.is_routine or not (trace.ops[term].detail.scalar or trace.live[term]):
        return True
    feeding = trace.origins(live)
    stopped = [other for other in find_cuts(trace, live) if other.cost == 0]
    text = quoting.quote(cut.site, "")  # Written twice, as the maximum is in a stable softmax.
    twins = (
        o.site == cut.site or o.link.ref is cut.link.ref or quoting.quote(o.site, "?") == text
        for o in stopped
    )
    if cut.index in feeding or any(twins):
        return True
    # `x - x.detach()`: what was cut is itself a part of the sum.
    return not {*live, *sums}.isdisjoint(trace.history([cut.link.parent])) and cut.how != "flat"
