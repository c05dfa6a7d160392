"""Questions about a graph or gradients that exist now. None of them changes anything."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor, nn

from .analysis.evidence import Evidence
from .analysis.finding import make_finding
from .analysis.observation import Observation
from .analysis.reach import leak, unreached
from .checks import LESSONS
from .compat.modes import unobserved
from .gradcheck import checking
from .graph import Params
from .graph.flow import Flow, Share
from .graph.nodes import named_tensors
from .graph.reach import Reach
from .pictures import health
from .pictures.drawing import explorer
from .record import paused
from .report.findings import Finding, Report
from .source.quoting import place
from .watching import current_account

Targets = nn.Module | Tensor | Mapping[str, nn.Module | Tensor] | Iterable[nn.Module | Tensor]

# Their own backward passes are not the program's.
check_gradients = paused()(checking.check_gradients)
compare_gradients = paused()(checking.compare_gradients)
gradient_stats = paused()(health.gradient_stats)
loss_shares = paused()(health.loss_shares)


def explore(output: Any, params: Params | None = None) -> Any:
    """`draw` as a widget: open modules, find parameters, see lines and saved tensors."""
    evidence = Evidence(current_account())
    return explorer(output, params, lambda node: place(evidence.site_of(node)))


def why_no_grad(output: Tensor, target: Targets) -> Report:
    """Why does `target`, a tensor or a module, get no gradient from `output`?

    Inside `watch()` the answer has the line of the cut. The report is empty if there is a path.
    """
    with unobserved():
        evidence = _evidence(output, "output")
        named = _named(evidence, target)
        if seen := unreached(evidence, output, named):
            return Report([_finding("no-gradient", seen, evidence)])
        remark = f"The gradient of {evidence.loss([output], 'the output')} does reach it."
        if Reach(output).compiled:
            remark = remark.replace("does reach it.", "reaches it, or compiled code that takes it.")
            remark += " We cannot see a cut in there."
        if any(not tensor.is_leaf and not tensor.retains_grad for tensor in named.values()):
            remark += (
                " It is not a leaf, so its `.grad` stays None unless you call `retain_grad()`."
            )
        return Report(remark=remark)


def flow(losses: Mapping[str, Tensor] | Iterable[Tensor] | Tensor, modules: Targets) -> Flow:
    """A table of which loss reaches which module.

    Give dicts to choose the names. One module alone is split into its children.
    """
    with unobserved():
        evidence = Evidence(None)
        if isinstance(modules, nn.Module) and not [*modules.parameters(recurse=False)]:
            modules = {n: child for n, child in modules.named_children() if [*child.parameters()]}
        columns = {n: dict(named_tensors(m, n)) for n, m in _labelled(evidence, modules).items()}
        rows = {}
        for name, loss in _labelled(evidence, losses).items():
            _evidence(loss, name)
            reach = Reach(loss)
            rows[name] = {
                column: Share(
                    sum(tensor in reach for tensor in tensors.values()),
                    sum(tensor.requires_grad for tensor in tensors.values()),
                    reach.complete,
                    reach.compiled,
                )
                for column, tensors in columns.items()
            }
        return Flow(rows)


def assert_flow(loss: Tensor, reaches: Targets = (), avoids: Targets = ()) -> None:
    """Assert that `loss` reaches every trainable tensor of `reaches` and none of `avoids`."""
    __tracebackhide__ = True  # for pytest
    with unobserved():
        evidence = _evidence(loss, "loss")
        wanted, unwanted = _labelled(evidence, reaches), _labelled(evidence, avoids)
        if not wanted and not unwanted:
            raise ValueError("assert_flow() has nothing to check: give reaches= or avoids=")
        missed = (unreached(evidence, loss, _named(evidence, {n: t})) for n, t in wanted.items())
        leaks = (leak(evidence, loss, _named(evidence, {n: t})) for n, t in unwanted.items())
        findings = [_finding("no-gradient", seen, evidence) for seen in missed if seen]
        findings += [_finding("stale-gradient", seen, evidence) for seen in leaks if seen]
    if findings:
        raise AssertionError(f"\n{Report(findings)}")


def _finding(kind: str, seen: Observation, evidence: Evidence) -> Finding:
    return make_finding(seen, evidence, kind, LESSONS[kind], "warning")


def _evidence(output: Any, label: str) -> Evidence:
    if not isinstance(output, Tensor):
        raise TypeError(
            f"{label} is a {type(output).__name__}, not a tensor. Was `.item()` called?"
        )
    return Evidence(current_account())


def _labelled(evidence: Evidence, things: Any) -> dict[str, Any]:
    """Each thing under the user's name for it."""
    if isinstance(things, Mapping):
        return {str(name): thing for name, thing in things.items()}
    alone = isinstance(things, nn.Module | Tensor | str) or not isinstance(things, Iterable)
    known = {**evidence.names.tensors, **evidence.names.modules}
    return {
        known[id(thing)][0] if id(thing) in known else f"{type(thing).__name__}{index}": thing
        for index, thing in enumerate([things] if alone else things)
    }


def _named(evidence: Evidence, targets: Targets) -> dict[str, Tensor]:
    labelled = _labelled(evidence, targets)
    if not (named := dict(named_tensors(labelled))):
        raise ValueError(f"{', '.join(labelled) or 'the target'} has no parameters")
    return named
