"""The names that the source gives at a site, for tensors that no variable holds any more."""

import ast

from .sites import Site
from .syntax import path_to, reference, tree_of


def function_at(site: Site | None) -> str | None:
    return next((n.name for n in reversed(path_to(site)) if isinstance(n, ast.FunctionDef)), None)


def called(site: Site | None) -> str:
    """The last name of what is called at `site`: "sample" for `belief.sample()`."""
    path = path_to(site)
    call = path[-1] if path else None
    return ast.unparse(call.func).rpartition(".")[2] if isinstance(call, ast.Call) else ""


def assigned(site: Site | None) -> str | None:
    """The variable that receives the value of the expression at `site`."""
    match path_to(site):
        case [*_, ast.ListComp() | ast.DictComp() | ast.GeneratorExp()]:
            pass  # The site is its loop, which makes an item and not the whole.
        case [*_, ast.Assign(targets=[target, *_], value=value), last] if value is last:
            return reference(target)
    return None


def overwritten(site: Site | None) -> str | None:
    """The variable that the in-place operation at `site` acts on."""
    path = path_to(site)
    match path[-1] if path else None:
        case ast.AugAssign(target=target) | ast.Subscript(value=target, ctx=ast.Store()):
            pass
        case ast.Call(keywords=[*_, ast.keyword(arg="out", value=target)]):
            pass
        case ast.Call(func=ast.Attribute(value=target, attr=name)) if name.endswith("_"):
            pass
        case _:
            return None
    while isinstance(target, ast.Subscript):
        target = target.value
    return (reference(target) or "").removesuffix(".data") or None


def mentioned(site: Site | None) -> list[str]:
    """The variables and attributes in the expression at `site`, from left to right."""
    path = path_to(site)
    nodes = [node for node in ast.walk(path[-1]) if reference(node)] if path else []
    return [ast.unparse(node) for node in sorted(nodes, key=lambda n: (n.lineno, n.col_offset))]  # type: ignore[attr-defined]


def operand(site: Site | None) -> str | None:
    """The variable that the expression at `site` acts on: `x` in `x.data` or `torch.tensor(x)`."""
    match path_to(site):
        case [*_, ast.Call(func=ast.Attribute(value=owner), args=arguments)]:
            candidates = [owner, *arguments[:1]]
        case [*_, ast.Call(args=[first, *_])]:
            candidates = [first]
        case [*_, ast.Attribute(value=first) | ast.Compare(left=first)]:
            candidates = [first]
        case _:
            return None
    nodes = ast.walk(tree_of(site.file)) if site else ()
    imported = {node.asname or node.name.split(".")[0] for node in nodes if type(node) is ast.alias}
    names = filter(None, map(reference, candidates))
    return next((name for name in names if name.split(".")[0] not in imported), None)
