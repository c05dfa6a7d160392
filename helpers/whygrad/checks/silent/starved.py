"""no-gradient: a parameter is in an optimizer, and no gradient ever gets there."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType

from torch import Tensor, nn

from ...analysis.cuts import Cut, find_cuts, pictured, through_numbers
from ...analysis.evidence import Evidence, probably, sampled
from ...analysis.names import summary
from ...analysis.trace import token, tokens_of
from ...report.findings import LESSONS, Finding
from ...source import idioms, quoting, variables
from ...source.sites import LIBRARY, OWNERS, USER
from . import nonfinite
from .docket import LONG_WAIT, PATIENCE, Suspicion
from .ledger import Account, Backward, Ledger, Step, tensors

NEVER = float("inf")


@dataclass
class Group:
    """Parameters that starve for one reason."""

    cut: Cut | None
    backward: Backward | None
    accounts: list[Account] = field(default_factory=list)


def check(evidence: Evidence, ledger: Ledger, step: Step) -> Iterator[Suspicion]:
    for account in step.unfed:
        account.hunger += not account.trained
    # Look at once, and again when a whole iteration has had time to show its order.
    new = [a for a in step.unfed if a.hunger in (1, PATIENCE) and not (a.trained or a.explained)]
    groups: dict[object, Group] = {}
    for layer in _by_layer(evidence, new):
        cut, backward = _explanation(evidence, ledger, step, layer)
        key = cut.site if cut else backward and backward.wiped_at
        groups.setdefault(key, Group(cut, backward)).accounts += layer
    for group in groups.values():
        patience: float = PATIENCE * (2 if step.fed else 1)
        if group.cut:
            finding, least = _cut_off(evidence, step, group), 1
            if group.cut.how == "freeze" or idioms.is_optional(group.cut.site):
                patience, least = NEVER, PATIENCE + 2
        elif group.backward:
            if step.fed and idioms.is_assignment(group.backward.wiped_at):
                continue  # `p.grad = None` for a part of the model is a way to hold it still.
            finding, least = _wiped(evidence, step, group), 1
        else:
            group.accounts = [account for account in group.accounts if account.hunger == PATIENCE]
            if not step.fed and ledger.recent and any(not a.trained for a in ledger.recent[-1].fed):
                continue  # The gradient went to other tensors: see `strays`.
            if ledger.recent:
                used = _used(evidence) | tokens_of(tensors(step.fed))
                group.accounts = [
                    a for a in group.accounts if _looks_forgotten(evidence, a.param(), used)
                ]
            if not group.accounts:
                continue
            finding, patience, least = (
                _unused(evidence, ledger, step, group),
                LONG_WAIT,
                PATIENCE + 2,
            )
        for account in group.accounts:
            account.explained = True
        yield Suspicion(finding, _Verdict(ledger, finding, group, patience, least, evidence))


class _Verdict:
    """Holds while some of the parameters have neither had a gradient nor been set by hand."""

    def __init__(
        self,
        ledger: Ledger,
        finding: Finding,
        group: Group,
        patience: float,
        least: int,
        at: Evidence,
    ) -> None:
        self.ledger, self.finding, self.patience, self.least = ledger, finding, patience, least
        self.names = {account: at.names.of(account.param()) for account in group.accounts}
        self.since = at.record.time

    def __call__(self, ending: bool) -> bool | None:
        starving = {
            account: name
            for account, name in self.names.items()
            if (param := account.param()) is None
            or not (account.trained or self.ledger.written_since(param, self.since))
        }
        if not starving:
            return False
        if len(starving) < len(self.names):
            names = list(filter(None, starving.values()))
            self.finding.message = self.finding.message.replace(
                summary(self.finding.names), summary(names)
            )
            self.names, self.finding.names = starving, names
        self.finding.count = max(account.hunger for account in starving)
        return self.finding.count >= (self.least if ending else self.patience) or None


def _by_layer(evidence: Evidence, accounts: list[Account]) -> list[list[Account]]:
    """In a few dozen groups at most, since each group costs a search of the record."""
    names = [(evidence.names.of(account.param()) or "").split(".") for account in accounts]
    for depth in range(max(map(len, names), default=1), 0, -1):
        layers: dict[tuple[str, ...], list[Account]] = {}
        for account, name in zip(accounts, names, strict=True):
            layers.setdefault(tuple(name[:depth]), []).append(account)
        if len(layers) <= 48:
            break
    return list(layers.values())


def _explanation(
    evidence: Evidence, ledger: Ledger, step: Step, accounts: list[Account]
) -> tuple[Cut | None, Backward | None]:
    """The cut behind the latest loss, or the pass whose gradient was cleared unapplied."""
    trace, tokens = evidence.trace, tokens_of(tensors(accounts))
    # A detach behind another player's loss is meant, so that comes last.
    own = [*list(ledger.recent)[-1:], *reversed(step.passes)]
    wiped = accounts[0].wiped
    for backward in dict.fromkeys([*own, *filter(None, [wiped]), *reversed(ledger.recent)]):
        if backward is wiped and wiped.wiped_at:
            return None, wiped
        starts = evidence.roots_at(backward.time)
        if cuts := find_cuts(trace, starts, tokens) or through_numbers(trace, starts, tokens):
            return cuts[0], backward
    return None, None


def _used(evidence: Evidence) -> set[int]:
    return {
        id(ref)
        for op in evidence.trace.ops
        for ref in op.tracked
        if op.made_nodes or op.detail.function
    }


def _ran_unseen(evidence: Evidence, backward: Backward) -> bool:
    return backward.compiled or not tokens_of(tensors(backward.fed)) <= _used(evidence)


def _looks_forgotten(evidence: Evidence, param: Tensor | None, used: set[int]) -> bool:
    """False for a part that its model uses only sometimes: an expert, a head, a library's spare."""
    name = evidence.names.of(param)
    if name is None or param is None or not param.requires_grad:
        return False
    modules, ran = dict(evidence.names.modules.values()), token(param) in used
    outermost, in_library = None, False
    while (name := name.rpartition(".")[0]) and name in modules:
        attribute = (evidence.names.of(param) or "").removeprefix(f"{name}.").partition(".")[0]
        outermost = modules[name]
        methods = [
            method.__code__
            for kind in type(outermost).__mro__
            if kind is not nn.Module  # Libraries add methods of their own to it.
            for label, method in vars(kind).items()
            if isinstance(method, FunctionType) and "init" not in label and "reset" not in label
        ]
        in_library |= any(OWNERS[code.co_filename] is LIBRARY for code in methods)
        words = {
            word for code in methods if OWNERS[code.co_filename] is USER for word in _words(code)
        }
        inherited = (
            in_library or any(attribute in c.co_names for c in methods) or attribute.isdigit()
        )
        if words and not (ran or inherited or words & {attribute, "getattr", "children"}):
            return not isinstance(outermost, nn.ModuleDict)  # No method so much as names it.
    if ran or outermost is None:
        return not in_library
    return used.isdisjoint(map(token, outermost.parameters()))


def _words(code: CodeType) -> set[str]:
    inner = (_words(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _cut_off(evidence: Evidence, step: Step, group: Group) -> Finding:
    assert group.cut and group.backward
    cut, params, roots = group.cut, tensors(group.accounts), group.backward.roots()
    names = evidence.named(params)
    return evidence.finding(
        "no-gradient",
        f"no gradient reaches {summary(names)}, {probably(cut.cost > 0)}because of "
        f"{cut.subject(evidence.trace)}",
        cut.role,
        [(group.backward.op.site, "backward here"), (step.site, "nothing to apply here")],
        names=names,
        why=cut.why(evidence.trace),
        fix=cut.fix,
        note=_if_meant(evidence, step),
        roots=roots,
        cuts=pictured(evidence, cut, roots, params),
    )


def _wiped(evidence: Evidence, step: Step, group: Group) -> Finding:
    assert group.backward
    names, site = evidence.named(tensors(group.accounts)), group.backward.wiped_at
    if variables.called(site).startswith("nan_to_num"):  # Nothing else was in it.
        arrival = (site, "replaced by zero here")
        return nonfinite.explain(evidence, tensors(group.accounts), group.backward.time, arrival)
    return evidence.finding(
        "no-gradient",
        f"{quoting.quote(site, 'a call')} clears the gradient of {summary(names)} "
        "before any step applies it",
        (site, "cleared here"),
        [(group.backward.op.site, "computed here"), (step.site, "nothing to apply here")],
        names=names,
        why="A step applies what is in `.grad` at that moment.",
        fix="Keep the order: clear, every backward pass, step.",
        lesson=LESSONS["stale-gradient"],
    )


def _unused(evidence: Evidence, ledger: Ledger, step: Step, group: Group) -> Finding:
    params = tensors(group.accounts)
    names, uses = evidence.named(params), evidence.trace.uses(tokens_of(params))
    use = evidence.trace.site(uses[0]) if uses else None
    birth = evidence.record.created.get(id(params[0])) if ledger.recent else None
    compiled = any(backward.compiled for backward in ledger.recent)  # That is a Function too.
    if not compiled and (finding := _dropped_by_a_function(evidence, step, params)):
        return finding
    stepping = (step.site, "nothing to apply here")
    why, fix = "The forward pass does not use it.", "Call it in the forward pass."
    if not ledger.recent:
        why, fix = "No backward pass comes before the step.", "Call `backward()` first."
    elif not use and _ran_unseen(evidence, ledger.recent[-1]):
        why = (
            "No use of it was recorded, but we cannot see inside compiled code: a cut may be there."
        )
        fix = "Run it once without `torch.compile` to get the line."
    elif use:
        why, fix = "It is used, but its result does not reach the loss.", "Keep and use its result."
    return evidence.finding(
        "no-gradient",
        f"no gradient reaches {summary(names)}",
        (birth.site, "made here") if birth and birth.site else stepping,
        [(use, "used here"), stepping],
        names=names,
        why=why,
        fix=fix,
        note=_if_meant(evidence, step),
        roots=ledger.recent[-1].roots() if ledger.recent else [],
        marks=sampled(params, "no gradient"),
    )


def _dropped_by_a_function(evidence: Evidence, step: Step, params: list[Tensor]) -> Finding | None:
    """They are in the graph, as inputs of a custom Function, and still have no `.grad`."""
    trace, names = evidence.trace, evidence.named(params)
    history = trace.history(root for index in trace.passes for root in trace.roots_of(index))
    uses = trace.uses(tokens_of(params), history)
    if not uses or not all(trace.ops[index].detail.function for index in uses):
        return None
    return evidence.finding(
        "no-gradient",
        f"no gradient reaches {summary(names)}",
        (trace.site(uses[0]), "used here"),
        [(step.site, "nothing to apply here")],
        names=names,
        why="Probably this Function's `backward` returns None for it, or it is not an argument.",
        fix="Pass it to `apply`, and return its gradient in the same position.",
    )


def _if_meant(evidence: Evidence, step: Step) -> str:
    optimizer = evidence.names.of_optimizer(step.optimizer) if step.optimizer else "the update"
    return f"If it is not meant to train, freeze it and leave it out of {optimizer}."
