"""not-optimized: part of a model gets gradients, and no optimizer holds it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from torch import Tensor, nn

from ...analysis.evidence import Evidence, sampled
from ...analysis.names import summary
from ...analysis.trace import token, tokens_of
from ...compat.tensors import storage_of
from ...graph.calls import FLAG_SETTERS
from ...graph.nodes import leaves, walk
from ...record.history import Moment, parameters_of
from ...source.sites import Site
from .docket import LONG_WAIT, PATIENCE, Suspicion
from .ledger import Account, Ledger, Step, tensors

# For each way of being left out: why, the fix, and the steps to wait.
WAYS = {
    "remade": (
        "It is made anew in every iteration, with fresh values.",
        "Make it once, in `__init__`, before the optimizer.",
        PATIENCE,
    ),
    "rebound": (
        "The variable is bound to a new tensor each time, and the optimizer has the first.",
        "Change the tensor in place, under `torch.no_grad()`: `x.clamp_(0, 1)` or `x.copy_(new)`.",
        PATIENCE,
    ),
    "late": (
        "It was made or put in after the optimizer, which holds what was there before.",
        "Build the optimizer after the model is final, or call `add_param_group`.",
        PATIENCE,
    ),
    "thawed": (
        "It was frozen when the optimizer was built, and unfreezing adds nothing to an optimizer.",
        "Call `add_param_group` when you unfreeze it, or give the optimizer every parameter.",
        PATIENCE,
    ),
    "other": (
        "None of the optimizer's own tensors gets a gradient, so it probably holds another copy.",
        "Build the optimizer from the model that runs, after any copying or replacing.",
        2 * PATIENCE,
    ),
    "unregistered": (
        "It is not registered on the model, so `parameters()` leaves it out.",
        "Hold layers in `nn.ModuleList` or `nn.ModuleDict`, and tensors in `nn.Parameter`.",
        PATIENCE,
    ),
    "converted": (
        "An operation on a new `nn.Parameter` gives a plain tensor, which is not registered.",
        "Convert the data first, and wrap it in `nn.Parameter` last.",
        PATIENCE,
    ),
    "omitted": (
        "It has never changed, while the rest of the model trains.",
        "Give it to the optimizer.",
        LONG_WAIT,
    ),
}
_LOADS = ("copy_", ".data=")


class Strays:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.record = ledger, ledger.record
        self.last_step = -1
        self.fed: set[int] = set()  # ids of optimizers
        self.remade: Counter[Site | None] = Counter()

    def check(self, evidence: Evidence, step: Step) -> Iterator[Suspicion]:
        last_step, self.last_step = self.last_step, self.record.time
        if step.fed:
            self.fed.add(id(step.optimizer))
        passes = step.passes if step.fed else [b for b in self.ledger.recent if b.time >= last_step]
        fed = dict.fromkeys(account for backward in passes for account in backward.fed)
        strays = self._idle([account for account in fed if not account.trained])
        newborn: defaultdict[Site | None, list[Account]] = defaultdict(list)
        for account in strays:
            account.idle += 1
            birth = self.record.created.get(account.key) if account.is_parameter else None
            if birth and 0 <= last_step <= birth.time and account.idle == 1 and not account.read:
                newborn[birth.site].append(account)
            elif account.idle == 1 and not (step.fed or account.is_parameter or account.read):
                newborn[evidence.trace.made_at(account.param())].append(account)
        self.remade.update(newborn.keys())
        for site, accounts in newborn.items():
            if self.remade[site] == PATIENCE and not _is_computed(evidence, accounts[0]):
                anew = "remade" if accounts[0].is_parameter else "rebound"
                yield self._suspicion(evidence, step, anew, accounts)

        ripe = tensors([account for account in strays if account.idle == PATIENCE - 1])
        groups: defaultdict[str | None, list[Account]] = defaultdict(list)
        if ripe:
            setting = Setting(evidence, step, max(last_step, 0), id(step.optimizer) in self.fed)
            for param in ripe:
                account = self.ledger.account(param)
                groups[setting.way(param, account.read)].append(account)
        for way, accounts in groups.items():
            if way is not None:
                yield self._suspicion(evidence, step, way, accounts)

    def _idle(self, accounts: list[Account]) -> list[Account]:
        """Those that nothing acts on: no optimizer, and no write by hand."""
        held = set(map(id, self.record.optimized())) if accounts else set()
        return [
            account
            for account in accounts
            if not account.trained
            if (param := account.param()) is None
            or not (id(param) in held or self.ledger.written_since(param, account.opened))
        ]

    def _suspicion(
        self, evidence: Evidence, step: Step, way: str, accounts: list[Account]
    ) -> Suspicion:
        params, (why, fix, patience) = tensors(accounts), WAYS[way]
        names = list(filter(None, (evidence.names.of(p) or _face(evidence, p) for p in params)))
        birth = self.record.created.get(accounts[0].key) if accounts[0].is_parameter else None
        made = birth.site if birth else evidence.trace.made_at(next(iter(params), None))
        uses = evidence.trace.uses({id(accounts[0].param)})
        roles = [
            (made, f"{birth.name if birth else 'made'} here"),
            (evidence.trace.site(uses[0]) if uses else None, "used here"),
            (_making(evidence, step).site, "left out here"),
        ]
        if way == "thawed":
            roles[0] = (_thaw(evidence, params[0]), "unfrozen here")
        if way == "omitted" and roles[-1][0]:  # Nothing is wrong with how it was made.
            roles = [roles[-1], roles[1]]
        roles = [role for role in roles if role[0]] or [(step.site, "left out here")]
        finding = evidence.finding(
            "not-optimized",
            f"no optimizer holds {summary(names, 'a layer of the model')}, "
            "so the gradient that arrives there is never applied",
            roles[0],
            roles[1:],
            names=names,
            why=why,
            fix=fix,
            note="If it is meant to stay fixed, `requires_grad_(False)` saves time and memory.",
            roots=[*self.ledger.recent, *reversed(step.passes)][-1].roots(),
            marks=sampled(params, "in no optimizer"),
        )

        def verdict(ending: bool) -> bool | None:
            if len(self._idle(accounts)) < len(accounts):
                return False
            finding.count = self.remade[made] if way in ("remade", "rebound") else accounts[0].idle
            return finding.count >= (PATIENCE if ending else patience) or None

        return Suspicion(finding, verdict)


class Setting:
    """The model that is being trained, against which a stray tensor is judged."""

    def __init__(self, evidence: Evidence, step: Step, last_step: int, ever_fed: bool) -> None:
        self.evidence, self.step, self.last_step = evidence, step, last_step
        self.ever_fed = ever_fed  # Has this optimizer had a gradient to apply?
        self.trained = set(map(id, step.params))
        members = {n: set(map(id, m.parameters())) for n, m in evidence.names.modules.values()}
        self.models = {name: ids for name, ids in members.items() if ids & self.trained}
        self.in_training = all(
            m.training for n, m in evidence.names.modules.values() if n in self.models
        )
        # An optimizer that was made before the watch, and has not stepped yet, holds some too.
        self.held = {
            id(p) for _, other in evidence.names.optimizers.values() for p in parameters_of(other)
        }

    def way(self, param: Tensor, read: bool) -> str | None:
        """How `param` came to be left out, or None if that is probably meant."""
        names, record = self.evidence.names, self.evidence.record
        name = names.of(param)
        path = name or _face(self.evidence, param) or ""
        inside = any(path.startswith(f"{model}.") for model in self.models)
        birth = record.created.get(id(param))
        late = birth is not None and birth.time > _making(self.evidence, self.step).time >= 0
        registered = any(id(param) in members for members in self.models.values())
        if id(param) in self.held or name is None:
            return "converted" if name is None and inside else None
        if not self.step.fed:
            orphaned = late or not self.ever_fed
            moved_on = orphaned and isinstance(param, nn.Parameter) and not self.optimized_ran
            return ("late" if late else "other") if moved_on else None
        if read and not late:
            return None  # Its gradient is wanted for itself, as a measure of importance.
        if names.is_in_eval(param) and (self.in_training or not inside):
            return None  # A teacher or a fixed loss network.
        if inside and not registered:
            return "unregistered"
        if registered and (late or _thaw(self.evidence, param)):
            return "late" if late else "thawed"
        # Weights that were loaded, or that we did not see made, are probably pretrained.
        write = record.rewrites.get(storage_of(param))
        if birth is None or not isinstance(param, nn.Parameter) or (write and write.name in _LOADS):
            return None
        # Training one head on fixed features is a method, unless a group was meant to hold them.
        groups = self.step.optimizer.param_groups if self.step.optimizer else []
        one_head = self.trained in self.models.values() and all(g["params"] for g in groups)
        slip = registered and not one_head
        return "omitted" if slip or (self.models and token(param) in self.downstream) else None

    @cached_property
    def optimized_ran(self) -> bool:
        ops = (op for op in self.evidence.record.ops(self.last_step) if op.made_nodes)
        return any(id(ref()) in self.trained for op in ops for ref in op.tracked)

    @cached_property
    def downstream(self) -> set[int]:
        trace = self.evidence.trace
        return trace.applied_after(tokens_of(self.step.params), range(len(trace.ops)))


def _is_computed(evidence: Evidence, account: Account) -> bool:
    """`nn.Parameter(layer(x))` is a cut, and the layer that starves is the better finding."""
    maker = evidence.trace.makers.get(id(account.param))
    op = None if maker is None else evidence.trace.ops[maker]
    return op is not None and op.name == "Parameter" and bool(op.tracked)


def _making(evidence: Evidence, step: Step) -> Moment:
    return evidence.record.optimizers[step.optimizer] if step.optimizer else Moment(-1, None)


def _thaw(evidence: Evidence, param: Tensor) -> Site | None:
    """The line that has switched `requires_grad` on since training began."""
    trace = evidence.trace
    index = trace.maker(param)
    if index is None or trace.ops[index].name not in FLAG_SETTERS or trace.ops[index].tracked:
        return None
    return trace.site(index) if evidence.since else None


def _face(evidence: Evidence, param: Tensor) -> str | None:
    """The name of a stored tensor that was computed from this nameless leaf alone."""
    for name, tensor in evidence.names.tensors.values():
        nodes = walk([tensor.grad_fn]) if "." in name and tensor.numel() == param.numel() else []
        if len(nodes) < 5 and [id(leaf) for leaf in leaves(nodes)] == [id(param)]:
            return name
    return None
