"""Run the checks at each backward pass and step, and rest once a loop has shown itself sound."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor, nn
from torch.autograd.graph import GradientEdge
from torch.optim import Optimizer

from ...analysis.evidence import Evidence
from ...compat.modes import is_traced
from ...compat.nodes import Node, any_compiled
from ...compat.sharding import shard_and_copy
from ...graph.nodes import flowing, leaves, node_of, walk
from ...record.events import Level
from ...record.history import Op, Record
from ...source.sites import Site
from . import starved, unseen, zeros
from .by_hand import HandUpdates
from .docket import Docket
from .hoard import Hoards
from .kept import KeptGraphs, UnusedGraphs
from .ledger import Backward, Ledger
from .sentry import Sentry
from .skipped import SkippedSteps
from .stale import StaleGradients
from .strays import Strays
from .terms import DeadTerms, has_sum
from .unstepped import Unstepped
from .vigil import Vigil


class Auditor:
    def __init__(self, record: Record, docket: Docket) -> None:
        self.record, self.docket = record, docket
        self.awake, self.vigil = True, Vigil()
        self.stepped: WeakKeyDictionary[Optimizer, tuple[int, int]] = WeakKeyDictionary()
        self.sentry = Sentry(record, docket.publish)
        self.reported: Counter[object] = Counter()
        self.ledger = Ledger(record)
        self.release()

    @property
    def level(self) -> Level:
        return Level.VALUES if self.awake else Level.OPERATIONS

    def before_closure(self, optimizer: Optimizer) -> None:
        for backward in self.ledger.recent:
            backward.put_to_use = True

    def after_step(self, optimizer: Optimizer) -> None: ...

    def release(self) -> None:
        """Start afresh, holding no weak reference to any tensor."""
        self.ledger.lose_track()  # Accounts and passes refer to each other.
        self.docket.clear()
        ledger = self.ledger = Ledger(self.record)
        self.stale, self.strays = StaleGradients(ledger), Strays(ledger)
        self.by_hand, self.unstepped = HandUpdates(ledger), Unstepped(ledger)
        self.terms, self.kept = DeadTerms(), [KeptGraphs(), UnusedGraphs()]
        self.skipped, self.hoards = SkippedSteps(self.record), Hoards(self.record)
        self.backward: Backward | None = None
        self.reached: list[Tensor] = []

    def before_backward(self, op: Op, roots: Sequence[Any], nested: bool) -> None:
        """`nested` is true for the pass that a reentrant checkpoint runs inside another."""
        if not nested:
            self._begin_pass(op)
            self.hoards.note_backward(map(_tip, roots))
        if not self.awake or is_traced() or (nested and self.backward is None):
            return
        if op.name != "backward" and (nested or not self.record.snapshots):
            return
        tips = [*map(_tip, roots)]
        nodes = walk(tips)
        self.record.note_flat(nodes)
        if not nested:
            self.docket.add(unseen.check(self.record, op, nodes, self.reported))
        if op.name != "backward":
            return
        reached = [shard_and_copy(leaf)[0] for leaf in leaves(flowing(tips, nodes))]
        if wanted := {id(ref()) for ref in op.detail.wanted}:
            reached = [leaf for leaf in reached if id(leaf) in wanted]
        for leaf in reached:
            if leaf.is_leaf:
                self.ledger.settle(leaf)
        self.reached += reached
        if not nested:
            adds = any(map(has_sum, tips))
            self.backward = Backward(op, self.record.time - 1, adds, any_compiled(nodes))
            for kept in self.kept:
                self.docket.add(kept.check(self.record, op, nodes))

    def _begin_pass(self, op: Op) -> None:
        self.backward, self.reached = None, []
        if op.name == "backward" and not is_traced():
            self._judge_update_by_hand()
            self.sentry.pass_times.append(self.record.time - 1)
            self.skipped.note(op)
        if not self.record.optimizers:
            self._count_iteration(None)
        # Wake only here, never between a pass and its step.
        self.awake |= self.vigil.is_due(self.record.sites.novelties)
        for wanted in op.detail.wanted if self.awake and op.name != "backward" else ():
            if isinstance(tensor := wanted(), nn.Parameter):
                self.ledger.account(tensor).read = True

    def after_backward(self, completed: bool) -> None:
        if self.backward is not None and completed:
            self.ledger.credit(self.backward, self.reached)
            self.docket.add(self.unstepped.check(self.backward, self.stepped))
            self.docket.review()
        self.backward, self.reached = None, []

    def cleared(self, params: list[Tensor], site: Site | None, by_optimizer: bool) -> None:
        for param in params if self.awake else ():
            if (account := self.ledger.accounts.get(id(param))) is not None:
                self.ledger.clear(account, site)

    def gradient_read(self, param: Tensor) -> None:
        if self.awake and self.ledger.recent:
            self.ledger.account(param).read = True
            self.ledger.recent[-1].put_to_use = True
            self.ledger.recent[-1].input_read |= not isinstance(param, nn.Parameter)

    def no_backward(self) -> None:
        """Several iterations' worth of operations have run with no backward pass."""
        if not is_traced():
            self.docket.add(self.hoards.check())
            self.docket.review()

    def unscaling(self, inverse_scale: Any, site: Site | None) -> None:
        self.sentry.unscaling(inverse_scale, site)

    def before_step(self, optimizer: Optimizer, site: Site | None) -> None:
        before_last, last = self.stepped.get(optimizer, (0, 0))
        self.stepped[optimizer] = (last, self.record.time)
        self.sentry.stepping(optimizer, last, site)
        while self.record.probes and self.record.probes[0].time < before_last:
            self.record.probes.popleft()
        if rejected := self.skipped.check(site):
            self.docket.publish(rejected)
        if self.awake:
            step, evidence = (
                self.ledger.apply(optimizer, site),
                Evidence(self.record, since=before_last),
            )
            self.docket.add(starved.check(evidence, self.ledger, step))
            for check in (self.strays.check, self.stale.check, self.terms.check, zeros.check):
                self.docket.add(check(evidence, step))
            self.ledger.prune()
        self.docket.review()
        self._count_iteration(site)

    def finish(self, ending: bool) -> None:
        """`ending` is false after an error, when the run has not had its chance to clear itself."""
        if ending:
            self._judge_update_by_hand()
        self.docket.review(ending)

    def _judge_update_by_hand(self) -> None:
        if self.awake and (step := self.by_hand.since_last_pass()):
            evidence = Evidence(self.record, since=self.sentry.pass_times[0])
            self.docket.add(starved.check(evidence, self.ledger, step))
            self.docket.add(self.stale.reapplied(evidence, step))
            self.docket.add(self.terms.check(evidence, step))
            self.ledger.prune()
        self.sentry.updated_by_hand(self.by_hand.weights, self.by_hand.site)

    def _count_iteration(self, step: Site | None) -> None:
        brewing = self.awake and (
            any(kept.peak > 2 for kept in self.kept)
            or bool(self.stale.lingered or self.stale.discards or self.terms.numbers)
            or not all(account.trained for account in self.ledger.accounts.values())
        )
        self.vigil.count(self.record, step, brewing)
        if self.awake and not (
            self.docket.is_open or self.vigil.is_due(self.record.sites.novelties)
        ):
            self.awake = False
            self.ledger.lose_track()
            self.record.snapshots.clear()


def _tip(root: Tensor | GradientEdge) -> Node | None:
    return node_of(root) if isinstance(root, Tensor) else root.node
