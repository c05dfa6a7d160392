"""What the shape of a line says about its author's intent."""

import ast

from .sites import Site
from .syntax import path_to
from .variables import called


def is_optional(site: Site | None) -> bool:
    """Does the program choose whether to make this cut, as a freezing schedule does?"""
    path = path_to(site)
    if any(isinstance(node, ast.IfExp) for node in path):
        return True
    if called(site) in ("set_grad_enabled", "inference_mode"):
        return not all(isinstance(arg, ast.Constant) for arg in path[-1].args)  # type: ignore[attr-defined]
    statements = [node for node in path if isinstance(node, ast.stmt)]
    match statements[-2:]:
        case [ast.If(orelse=[_, *_]), _] | [ast.If(), ast.With() | ast.Return()]:
            return "__name__" not in ast.unparse(statements[-2].test)  # type: ignore[attr-defined]
        case [ast.If(), ast.Assign(targets=[target], value=value)]:
            return ast.unparse(value).startswith(ast.unparse(target) + ".")
    return False


def is_kept(site: Site | None) -> bool:
    """Is the value at `site` assigned or returned, rather than printed or logged?"""
    path = path_to(site)
    return any(isinstance(node, ast.Assign | ast.Return) for node in path) and not any(
        isinstance(node, ast.JoinedStr | ast.Dict) for node in path
    )


def is_assignment(site: Site | None) -> bool:
    return any(isinstance(getattr(node, "ctx", None), ast.Store) for node in path_to(site)[-1:])


def is_printed(site: Site | None) -> bool:
    calls = (node.func for node in path_to(site) if isinstance(node, ast.Call))
    printed = any(getattr(function, "id", "") == "print" for function in calls)
    return printed or any(isinstance(node, ast.JoinedStr) for node in path_to(site))


def is_literal(site: Site | None) -> bool:
    """Is the tensor at `site` made from numbers in the source, as `torch.tensor(0.0)` is?"""
    match path_to(site):
        case [*_, ast.Call(args=[*_, values])] if site and not site.library:
            return not any(isinstance(node, ast.Name) for node in ast.walk(values))
    return False


def is_statement(site: Site | None) -> bool:
    """Is the call at `site` a statement of its own, rather than the head of a `with`?"""
    path = path_to(site)
    return len(path) > 1 and isinstance(path[-2], ast.Expr)
