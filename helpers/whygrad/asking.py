"""Questions about a graph or gradients that exist now. None of them changes anything."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from .analysis.evidence import Evidence
from .analysis.finding import make_finding
from .analysis.names import summary
from .analysis.observation import Observation
from .analysis.reach import leak, unreached
from .checks import LESSONS
from .compat.modes import unobserved
from .compat.tensors import storage_of
from .gradcheck import checking
from .graph import Params
from .graph.flow import Flow, tabulate
from .graph.nodes import leaves, named_tensors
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
    """`draw` as a widget: open modules, find parameters, see lines and saved tensors.

    >>> layer = nn.Linear(2, 1)
    >>> explorer = explore({"loss": layer.bias.sum()}, {"layer": layer})
    >>> explorer.find.options
    ('layer', 'layer.bias', 'layer.weight')
    """
    evidence = Evidence(current_account())
    return explorer(output, params, lambda node: place(evidence.site_of(node)))


def why_no_grad(output: Tensor, target: Targets) -> Report:
    """Why does `target`, a tensor or a module, get no gradient from `output`?

    Inside `watch()` the answer has the line of the cut. The report is empty if there is a path.

    >>> layer = nn.Linear(2, 1)
    >>> loss = layer.weight.round().sum()
    >>> why_no_grad(loss, {"w": layer.weight}).findings[0].why
    'Every path to it goes through `round`, which has a derivative of zero almost everywhere.'
    """
    with unobserved():
        reach, evidence = _reach(output, "output"), Evidence(current_account())
        named = _named(_labelled(evidence, target, [reach]))
        if seen := unreached(evidence, reach, named):
            return Report([_finding("no-gradient", seen, evidence)])
        remark = _doubts(evidence, reach, named)
        remark = remark or f"The gradient of {evidence.loss([output], 'the output')} does reach it."
        if any(not tensor.is_leaf and not tensor.retains_grad for tensor in named.values()):
            remark += (
                " It is not a leaf, so its `.grad` stays None unless you call `retain_grad()`."
            )
        return Report(remark=remark)


def flow(losses: Mapping[str, Tensor] | Iterable[Tensor] | Tensor, modules: Targets) -> Flow:
    """A table of which loss reaches which module.

    Give dicts to choose the names. One module alone is split into its children.

    >>> G, D = nn.Linear(1, 1), nn.Linear(1, 1)
    >>> fake = G(G.bias)
    >>> flow({"loss_d": D(fake.detach()), "loss_g": D(fake)}, {"G": G, "D": D})
    reaches  G    D
    loss_d   no   yes
    loss_g   yes  yes
    """
    with unobserved():
        evidence = Evidence(None)
        if isinstance(modules, nn.Module) and not [*modules.parameters(recurse=False)]:
            modules = {n: child for n, child in modules.named_children() if [*child.parameters()]}
        reaches = {name: _reach(loss, name) for name, loss in _labelled(evidence, losses).items()}
        return tabulate(reaches, _labelled(evidence, modules, reaches.values()))


def assert_flow(loss: Tensor, reaches: Targets = (), avoids: Targets = ()) -> None:
    """Assert that `loss` reaches every trainable tensor of `reaches` and none of `avoids`.

    It also fails where compiled code or a reentrant checkpoint hides the answer.

    >>> G, D = nn.Linear(1, 1), nn.Linear(1, 1)
    >>> assert_flow(D(G(G.bias).detach()), reaches=D, avoids=G)
    """
    __tracebackhide__ = True  # for pytest
    with unobserved():
        reach, evidence = _reach(loss, "loss"), Evidence(current_account())
        wanted, unwanted = (_labelled(evidence, group, [reach]) for group in (reaches, avoids))
        if not wanted and not unwanted:
            raise ValueError("assert_flow() has nothing to check: give reaches= or avoids=")
        missed = (unreached(evidence, reach, _named({n: t})) for n, t in wanted.items())
        leaks = (leak(evidence, reach, _named({n: t})) for n, t in unwanted.items())
        problems = [str(_finding("no-gradient", seen, evidence)) for seen in missed if seen]
        problems += [str(_finding("stale-gradient", seen, evidence)) for seen in leaks if seen]
        problems += [_doubts(evidence, reach, _named(x)) for x in (wanted, unwanted) if x]
    if any(problems):
        raise AssertionError("\n" + "\n\n".join(filter(None, problems)))


def _doubts(evidence: Evidence, reach: Reach, named: dict[str, Tensor]) -> str:
    doubts = {name: doubt for name, tensor in named.items() if (doubt := reach.doubt(tensor))}
    if not doubts:
        return ""
    question = f"whether {evidence.loss([reach.output])} reaches {summary(list(doubts))}"
    return " ".join([f"We cannot tell {question}.", *dict.fromkeys(doubts.values())])


def _finding(kind: str, seen: Observation, evidence: Evidence) -> Finding:
    return make_finding(seen, evidence, kind, LESSONS[kind], "warning")


def _reach(output: Any, label: str) -> Reach:
    if not isinstance(output, Tensor):
        raise TypeError(
            f"{label} is a {type(output).__name__}, not a tensor. Was `.item()` called?"
        )
    return Reach(output)


def _labelled(evidence: Evidence, things: Any, graphs: Iterable[Reach] = ()) -> dict[str, Any]:
    """Each thing under the user's name for it."""
    alone = isinstance(things, nn.Module | Tensor | str) or not isinstance(things, Iterable)
    if isinstance(things, Mapping):
        labelled = {str(name): thing for name, thing in things.items()}
    else:
        known = {**evidence.names.tensors, **evidence.names.modules}
        labelled = {
            known[id(thing)][0] if id(thing) in known else f"{type(thing).__name__}{index}": thing
            for index, thing in enumerate([things] if alone else things)
        }
    if alone or not any(map(_is_constant, labelled.values())):
        return labelled
    in_graphs = [leaf for graph in graphs for leaf in leaves(graph.nodes)]
    return _undetached(labelled, [*in_graphs, *(x for _, x in evidence.names.tensors.values())])


def _undetached(labelled: dict[str, Any], known: list[Tensor]) -> dict[str, Any]:
    """A `state_dict()` holds detached tensors. It stands for the parameters behind them."""
    params = {_memory(x): x for x in known if isinstance(x, nn.Parameter) and not is_lazy(x)}
    constants = {name: _memory(x) for name, x in labelled.items() if _is_constant(x)}
    if params.keys().isdisjoint(constants.values()):
        return labelled
    found = {name: params.get(constants.get(name, ()), x) for name, x in labelled.items()}
    return {name: x for name, x in found.items() if not _is_constant(x)}  # Buffers go.


def _is_constant(thing: Any) -> bool:
    return type(thing) is Tensor and not thing.requires_grad


def _memory(tensor: Tensor) -> tuple[object, ...]:
    return storage_of(tensor), tensor.storage_offset(), tensor.numel()


def _named(labelled: dict[str, Any]) -> dict[str, Tensor]:
    if not (named := dict(named_tensors(labelled))):
        raise ValueError(f"{', '.join(labelled) or 'the target'} has no parameters")
    return named
