"""Errors that come from what sort of tensor something is: a leaf, a view, not a scalar."""

from torch import Tensor, nn

from ...analysis.evidence import ticked
from ...analysis.failure import Failure
from ...compat.nodes import output_shapes
from ...compat.tensors import base_of
from ...graph import calls
from ...graph.nodes import leaves
from ...report.findings import Finding
from ...source import quoting, search, variables


def leaf_in_place(failure: Failure) -> Finding:
    bases = map(base_of, failure.operands)
    leaf = next((base for base in bases if base.is_leaf and base.requires_grad), None)
    name = failure.name(leaf) or variables.overwritten(failure.site)
    writing, trace = (failure.site, "written here"), failure.trace
    fix = (
        "Create it without `requires_grad=True`. Fill it first, and call `requires_grad_()` "
        "afterwards only if you need its own gradient. To update it, use `torch.no_grad()`."
    )
    if leaf is not None and (isinstance(leaf, nn.Parameter) or leaf.grad is not None):
        fix = "Set or update its values under `torch.no_grad()`. To compute with it, use a clone."
    elif variables.called(failure.site) and not variables.called(failure.site).endswith("_"):
        fix = "Pass a `.clone()` of it, or drop `inplace=True` or `out=` from what it goes into."
    return failure.finding(
        "leaf-in-place",
        f"{quoting.quote(failure.site, 'an in-place operation')} writes into "
        f"{ticked(name, 'a tensor')}, a leaf that requires grad",
        writing,
        [(trace.made_at(leaf), "requires grad from here")],
        names=[name],
        why="A leaf is where gradients end. A recorded write would make it the result of an "
        "operation, so PyTorch refuses.",
        fix=fix,
    )


def leaf_moved(failure: Failure) -> Finding:
    moved = [tensor for tensor in leaves(failure.nodes) if tensor.grad_fn is not None]
    writes = [failure.trace.ops[index] for t in moved[:1] for index in failure.trace.writes(t)]
    writing = (next((op.site for op in writes if op.made_nodes), None), "given a history here")
    return failure.finding(
        "leaf-in-place",
        f"{ticked(failure.first_name(moved), 'a tensor')} was a leaf of "
        f"{failure.loss(failure.roots)}'s graph, and was then overwritten with a computed value",
        writing,
        [failure.needing],
        names=failure.named(moved),
        why="The graph still ends at this tensor, which is now the result of an operation.",
        fix="Put the new value in a new tensor: `x = x + y`, not `x.add_(y)` or `x[i] = y`.",
        sought="the write",
        roots=failure.roots,
        marks=[(tensor, writing) for tensor in moved[:1]],
    )


def view_in_place(failure: Failure) -> Finding:
    trace, site = failure.trace, failure.site
    views = [tensor for tensor in failure.operands if base_of(tensor) is not tensor]
    view = views[0] if views else None
    related = []
    if "its base or another view" in failure.text:  # The write came earlier than the error.
        written = {index: tensor for tensor in views for index in trace.writes(tensor)}
        related, write = [(site, "used here")], max(written, default=None)
        site, view = trace.site(write), view if write is None else written[write]
    name = failure.name(view) or variables.overwritten(site)
    if "no_grad" in failure.text or "inference mode" in failure.text:
        why = "It was made with grad off and written with grad on, so it has no history to extend."
    elif "custom Function" in failure.text:
        why = (
            "The view came out of a custom Function or a backward hook, which a write would bypass."
        )
    else:
        why = "It is one of several views from one call (`chunk`, `split`, `unbind`, a `for` loop)."
    return failure.finding(
        "view-in-place",
        f"{quoting.quote(site, 'an in-place operation')} writes to the memory of "
        f"{ticked(name, 'a tensor')}, a view that autograd cannot follow through a write",
        (site, "written here"),
        [(trace.made_at(view), "view made here"), *related],
        names=[name],
        why=why,
        fix="Use the out-of-place form of the operation, or `.clone()` the view first.",
        sought="the write",
    )


def not_a_leaf(failure: Failure) -> Finding:
    computed = [tensor for tensor in failure.roots + failure.operands if not tensor.is_leaf]
    tensor, trace = computed[0] if computed else None, failure.trace
    making = (trace.made_at(tensor), "computed here")
    cause, name = making, failure.name(tensor) or ""
    if "deepcopy" in failure.text:
        if "." in name and "." not in (variables.assigned(making[0]) or ""):
            stored = search.stores_into(name, failure.files(), name.endswith("]"))
            cause = (stored, "probably stored here") if stored else making
        use, fix = "copied", "Store it with `.detach()`, or delete it before copying."
    elif "optimize" in failure.text:
        use = "optimized"
        fix = "Scale, cast and move it first, and call `.detach().requires_grad_()` last."
    else:
        use, fix = "frozen", "Use `.detach()` to get the same values without a history."
    return failure.finding(
        "not-a-leaf",
        f"{ticked(failure.name(tensor), 'a tensor')} is the result of an operation, "
        f"so it cannot be {use}",
        cause,
        [making, (failure.site, f"{use} here")],
        names=failure.named([tensor]),
        why="What is computed from a tensor that requires grad, even by `.to()`, is not a leaf.",
        fix=fix,
        sought="that operation",
    )


def inference_tensor(failure: Failure) -> Finding:
    trace = failure.trace
    frozen = [tensor for tensor in failure.operands if tensor.is_inference()]
    maker = trace.maker(frozen[0]) if frozen else None
    # A view of an inference tensor is one too. Go back to where the mode was on.
    made = next((i for i in trace.origins([maker]) if not trace.ops[i].detail.grad_on), None)
    op = None if made is None else trace.ops[made]
    name = failure.first_name([*(ref() for ref in (op.outputs if op else ())), *frozen[:1]])
    return failure.finding(
        "inference-tensor",
        f"{ticked(name, 'a tensor')} was made under `inference_mode` and is used outside it",
        (op and op.site, "made here"),
        [(op and op.detail.switch, "inference mode starts here"), (failure.site, "used here")],
        names=[name],
        why="Such a tensor has no version counter, so autograd can neither save nor update it.",
        fix="Use `torch.no_grad()` for results that training will reuse, or `.clone()` the tensor "
        "outside the block.",
        sought="its making",
    )


def non_scalar_backward(failure: Failure) -> Finding:
    roots = [root for root in failure.roots if root.numel() != 1]
    making = (failure.trace.site(_unreduced(failure, roots[0])) if roots else None, "made here")
    shape = f" has shape {list(roots[0].shape)}" if roots else " is not a scalar"
    return failure.finding(
        "non-scalar-backward",
        f"{failure.loss(roots)}{shape}, and backward needs a single number",
        making,
        [failure.needing],
        names=failure.named(roots),
        why="A gradient is the slope of one number. PyTorch will not guess how to combine several.",
        fix="Reduce it with `.mean()` or `.sum()`. For a derivative per element, pass "
        "`torch.ones_like(output)` as the gradient.",
        sought="its making",
        roots=roots,
    )


def _unreduced(failure: Failure, root: Tensor) -> int | None:
    """Go back past added scalars and constant divisors, to the term that has the shape."""
    trace, node = failure.trace, root.grad_fn
    index = trace.maker(root)
    while node is not None and index is not None:
        op = trace.ops[index]
        if op.name == "mul" and variables.called(op.site) == "scale":  # by a GradScaler
            node, index = node.next_functions[0][0], trace.links[index][0].parent
            continue
        if op.name not in calls.ADDITIONS and not ("div" in op.name and len(op.inputs) == 1):
            break
        children = [child for child, _ in node.next_functions if child]
        wide = [child for child in children if output_shapes(child) != ((),)]
        if len(wide) != 1 or len(children) < len(op.inputs) or trace.op_of(wide[0]) is None:
            break
        node, index = wide[0], trace.op_of(wide[0])
    return index
