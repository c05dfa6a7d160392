"""Operations that change one expression or assignment. In a template, `{x}` is the old code."""

from typing import Any

import libcst as cst

from ..source.sites import Site
from .code import Changes, Code, bracketed, filled, require

CUTS = "detach data item tolist numpy float tensor as_tensor Tensor FloatTensor Variable"


def wrap(code: Code, site: Site, template: str, operand: int | None = None) -> Changes:
    """The expression, or one operand of the call, arithmetic or assignment there."""
    node = code.node(site)
    if operand is not None:
        sides = [getattr(node, side) for side in ("left", "right", "value") if hasattr(node, side)]
        node = (sides or [arg.value for arg in node.args if not arg.keyword])[operand]
    new = filled(template, node)
    if isinstance(node, cst.List) and template.startswith("[*{x}"):  # Lengthen it where it stands.
        new = node.with_changes(elements=[*node.elements, *new.elements[1:]])
    return {node: new}


def wrap_uses(code: Code, site: Site, template: str, name: str) -> Changes:
    return {node: filled(template, node) for node in code.uses(code.node(site), name)}


def rename(code: Code, site: Site, old: str, new: str) -> Changes:
    return {getattr(use, "attr", use): cst.Name(new) for use in code.uses(code.node(site), old)}


def keyword(code: Code, site: Site, add: str, drop: str = "") -> Changes:
    """Pass `add`, such as "dim=1", and no longer the keyword `drop`. Either may be empty."""
    call, new = code.node(site), cst.ensure_type(cst.parse_expression(f"f({add})"), cst.Call).args
    gone = (add.partition("=")[0], drop)
    args = [arg for arg in call.args if not (arg.keyword and arg.keyword.value in gone)] + [*new]
    if args and call.args and (last := call.args[-1]) not in args:  # It lays out the bracket.
        layout = {"comma": last.comma, "whitespace_after_arg": last.whitespace_after_arg}
        args[-1] = args[-1].with_changes(**layout)
    return {call: call.with_changes(args=args)}


def bypass(code: Code, site: Site, names: str = CUTS) -> Changes:
    """Leave `x` for `x.f()` or `torch.f(x)`, if `f` is one of `names`. A list is stacked."""
    node = code.node(site)
    require(_name(node) in names.split())
    new = _without(node, names.split())
    alone = isinstance(code.parents[node], cst.Arg | cst.BaseSmallStatement | cst.Element)
    return {node: new if alone else bracketed(new)}


def _without(node: Any, names: list[str]) -> Any:
    if isinstance(node, cst.List):
        parts = [part.with_changes(value=_without(part.value, names)) for part in node.elements]
        return filled("torch.stack({x})", node.with_changes(elements=parts))
    if isinstance(node, cst.ListComp):
        return filled("torch.stack({x})", node.with_changes(elt=_without(node.elt, names)))
    if _name(node) not in names or isinstance(node, cst.Name):
        return node
    given = [arg.value for arg in getattr(node, "args", ()) if not arg.keyword]
    given = [each for each in given if not isinstance(each, cst.Integer | cst.UnaryOperation)]
    return _without(given[0] if given else getattr(node, "func", node).value, names)


def _name(node: Any) -> str:
    node = getattr(node, "func", node)
    return getattr(getattr(node, "attr", node), "value", "")


def out_of_place(code: Code, site: Site, of_dict: bool = False) -> Changes:
    """`x = x + y` for `x += y`, `x = x.add(y)` for `x.add_(y)`, and no `inplace=True`."""
    node = statement = code.node(site)
    if isinstance(node, cst.AugAssign):
        target, operator = node.target, code.text(node.operator).strip()[:-1]
        plain = operator == "+" and isinstance(node.value, cst.BinaryOperation)
        value = node.value if plain else bracketed(node.value)
        new = filled(f"{code.text(target)} {operator} {{x}}", value)
    elif _name(node).endswith("_"):
        statement, target = code.parents[node], node.func.value
        target = node.args[0].value if code.text(target) in ("torch", "F") else target
        new = node.with_deep_changes(node.func.attr, value=_name(node)[:-1])
    else:  # The flag may be the last argument, as in `nn.ReLU(True)`.
        statement, target, flag = code.parents[node], node.args[0].value, node.args[-1]
        unnamed = not flag.keyword and _name(flag.value) == "True"
        new = keyword(code, site, "", "inplace")[node]
        new = node.with_changes(args=node.args[:-1]) if unnamed else new
    if not isinstance(statement, cst.Expr | cst.AugAssign):
        return {node: new}
    is_entry = isinstance(target, cst.Subscript) and of_dict
    require(is_entry or is_used_later(code, site, target))
    return {statement: cst.Assign([cst.AssignTarget(target)], new, statement.semicolon)}


def is_used_later(code: Code, site: Site, target: Any) -> bool:
    """If not, the write is meant for another name of the tensor, which a new tensor would miss."""
    if not isinstance(target, cst.Name):  # An assignment to `.data` would hide the write.
        return isinstance(target, cst.Attribute) and _name(target) != "data"
    uses = code.uses(code.scope(code.node(site)), target.value)
    return any(code.ranges[use].start.line > (site.end_line or site.line) for use in uses)


def register(code: Code, site: Site, kind: str) -> Changes:
    """Put what is assigned at `site`, or the list that it is added to, in its `nn` container."""
    line: Any = code.around(code.node(site), cst.BaseSmallStatement)[0]
    if isinstance(line, cst.Expr):
        first = code.uses(code.scope(line), code.text(line.value.func.value))[0]  # type: ignore[attr-defined]
        line = code.around(first, cst.Assign)[0]
    is_list, is_dict = isinstance(line.value, cst.BaseList), isinstance(line.value, cst.BaseDict)
    require(is_list or is_dict or kind == "Parameter")
    nn = "nn" if "nn" in code.names(code.module) else "torch.nn"
    container = f"{nn}.{kind}{'List' * is_list}{'Dict' * is_dict}"
    return {line.value: filled(container + "({x})", line.value)}
