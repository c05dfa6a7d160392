"""A step applies a gradient that was not meant for it, or one that was is thrown away."""

from collections import Counter
from collections.abc import Iterator
from itertools import permutations

from ...analysis.evidence import Evidence, sampled
from ...analysis.names import summary
from ...analysis.trace import tokens_of
from ...record.history import parameters_of
from ...report.findings import Finding
from ...source import quoting, variables
from .docket import PATIENCE, Suspicion
from .ledger import Account, Backward, Ledger, Step, tensors


class StaleGradients:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.lingered: Counter[object] = Counter()
        self.found: dict[object, Finding] = {}
        self.mixed: dict[int, dict[Backward, list[Account]]] = {}  # each optimizer's last step
        self.judged: set[object] = set()
        self.discards: Counter[object] = Counter()
        self.last_step = 0

    def check(self, evidence: Evidence, step: Step) -> Iterator[Suspicion]:
        yield from self.reapplied(evidence, step)
        yield from self._discarded(evidence, step)
        # Who else applies a pass is known only an iteration later.
        previous = self.mixed.get(id(step.optimizer), {})
        self.mixed[id(step.optimizer)] = step.passes
        for stray, own in permutations(previous, 2):
            key = (id(step.optimizer), stray.op.site, own.op.site, len(stray.applied))
            if key not in self.judged and len(previous) <= 8:
                self.judged.add(key)
                both = [account for account in previous[stray] if account in set(previous[own])]
                if both and _is_foreign(evidence, step, stray, own, both):
                    yield Suspicion(_leak(evidence, step, stray, own, both))

    def reapplied(self, evidence: Evidence, step: Step) -> Iterator[Suspicion]:
        if not step.stale:
            return
        key = (id(step.optimizer), step.site)
        if key in self.found:
            self.found[key].count += 1
            return
        self.lingered[key] += 1
        if self.lingered[key] == 2:  # Once is a leftover from an earlier loop.
            stale = [account for account, _ in step.stale]
            names, backward = evidence.named(tensors(stale)), step.stale[0][1]
            clear = "Set its `.grad` to None"
            if step.optimizer:
                clear = f"Call `zero_grad()` on {evidence.names.of_optimizer(step.optimizer)}"
            self.found[key] = evidence.finding(
                "stale-gradient",
                f"{quoting.quote(step.site, 'a step')} applies an old gradient to "
                f"{summary(names)} a second time",
                (backward.op.site, "this gradient is never cleared"),
                [(step.site, "applied again here")],
                names=names,
                why="Backward adds to `.grad`, and a step leaves it as it is.",
                fix=f"{clear} between each step and the next backward.",
                count=2,
                roots=self.ledger.recent[-1].roots() if self.ledger.recent else [],
                marks=sampled(tensors(stale), "never cleared"),
            )
            yield Suspicion(self.found[key])

    def _discarded(self, evidence: Evidence, step: Step) -> Iterator[Suspicion]:
        """A whole backward pass was cleared away unseen, in several iterations running."""
        last_step, self.last_step = self.last_step, evidence.record.time
        mine = set(step.fed)
        lost = {
            backward.op.site: backward
            for backward in self.ledger.recent
            if backward.time >= last_step and backward.wiped_at and backward.op.detail.frees
            if not (backward.applied or backward.put_to_use) and backward.fed
            if all(
                a.is_parameter and a.wiped and backward not in a.held.values() for a in backward.fed
            )
            if not mine.isdisjoint(backward.fed)
        }
        for key in [k for k in self.discards if k[0] == id(step.optimizer) and k[1] not in lost]:  # type: ignore[index]
            del self.discards[key]
        for site, backward in lost.items():
            self.discards[id(step.optimizer), site] += 1
            if self.discards[id(step.optimizer), site] == PATIENCE:
                names = evidence.named(tensors([a for a in backward.fed if a in mine]))
                yield Suspicion(
                    evidence.finding(
                        "no-gradient",
                        f"{quoting.quote(backward.wiped_at, 'a call')} clears a gradient of "
                        f"{summary(names)} that nothing has used",
                        (backward.wiped_at, "cleared here"),
                        [(site, "computed here"), (step.site, "missing here")],
                        names=names,
                        why="A step applies only what has been added since the last clearing.",
                        fix="Clear once a step: before the first backward, or after the step.",
                    )
                )


def _is_foreign(
    evidence: Evidence, step: Step, stray: Backward, own: Backward, both: list[Account]
) -> bool:
    """Was `stray` run for another purpose? A shared trunk rightly takes several losses."""
    me, trace = id(step.optimizer), evidence.trace
    if stray.op.site == own.op.site:
        return False
    if stray.input_read and not own.input_read and len(stray.applied) == 1:  # An attack's pass.
        return variables.function_at(stray.op.site) not in map(
            variables.function_at, (own.op.site, step.site)
        )
    for rival in evidence.record.optimizers:
        applied = stray.applied.get(id(rival))
        if applied is None or rival is step.optimizer or own.applied.keys() - {me, id(rival)}:
            continue
        theirs, mine = tokens_of(parameters_of(rival)), tokens_of(tensors(both))
        if id(rival) in own.applied:  # Both take both, and yet they take turns.
            return theirs.isdisjoint(mine) and stray.time < applied <= own.time
        origins = trace.origins(evidence.roots_at(own.time))
        used = {
            id(ref)
            for index, cost in origins.items()
            if cost <= 1
            for ref in trace.ops[index].inputs
        }
        judges = mine & trace.applied_after(theirs, trace.history(evidence.roots_at(stray.time)))
        if theirs.isdisjoint(mine) and (judges or not used.isdisjoint(theirs)):
            return True
    return False


def _leak(
    evidence: Evidence, step: Step, stray: Backward, own: Backward, both: list[Account]
) -> Finding:
    names = evidence.named(tensors(both))
    return evidence.finding(
        "stale-gradient",
        f"the gradient from {quoting.quote(stray.op.site, 'one backward pass')} probably leaks "
        f"into {summary(names)}",
        (stray.op.site, "also gives them a gradient"),
        [(own.op.site, "their own loss is added here"), (step.site, "both are applied here")],
        names=names,
        why="Backward fills `.grad` of everything in the graph, whichever optimizer holds it. "
        "That pass serves something else, and nothing clears its share.",
        fix=f"Clear {evidence.names.of_optimizer(step.optimizer)} after that pass, or keep the "
        "pass out, with `detach()` or `backward(inputs=...)`.",
    )
