"""Time draw() beside torchviz and torchview, and check that its cost is linear in the graph.

    pip install torchview
    python benchmarks/drawing.py

Each time is in CPU seconds, the layout's child process included: the best of three, from the
finished forward pass to SVG, with the same Graphviz.
torchview runs the forward pass itself, so its time includes that. It gets depth=2, at which
it folds these models best.
"""

import os
import re
import time
from collections.abc import Callable
from importlib.util import find_spec

import torch
from drawing_models import ResNet50, Transformer, UnrolledLSTM
from torch import Tensor, nn
from torchviz import make_dot
from whygrad import draw
from whygrad.pictures import layout


def with_whygrad(model: nn.Module, inputs: Tensor, loss: Tensor) -> int:
    picture = draw(loss, model)
    picture.html()
    return len(picture.outline.boxes)


def with_torchviz(model: nn.Module, inputs: Tensor, loss: Tensor) -> int:
    source = make_dot(loss, dict(model.named_parameters())).source
    layout.lay_out(re.sub(r'(?<=["\n])\n', " \n", source), "svg")
    return source.count("label=")


def with_torchview(model: nn.Module, inputs: Tensor, loss: Tensor) -> int:
    from torchview import draw_graph

    source = draw_graph(model, inputs, depth=2, roll=True, mode="train").visual_graph.source
    layout.lay_out(source, "svg")
    return len(set(re.findall(r"(?m)^\s*(\d+) \[label", source)))  # It repeats a rolled node.


def cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def best_of_three(work: Callable[..., int], *arguments: object) -> tuple[float, int]:
    times = []
    for _ in range(3):
        layout.lay_out.cache_clear()
        start = cpu_seconds()
        nodes = work(*arguments)
        times.append(cpu_seconds() - start)
    return min(times), nodes


def compare() -> None:
    tools = {"whygrad": with_whygrad, "torchviz": with_torchviz}
    if find_spec("torchview"):
        tools["torchview"] = with_torchview
    cases = {
        "ResNet-50": (ResNet50(), torch.randn(2, 3, 64, 64)),
        "Transformer, 32 layers": (Transformer(32), torch.randint(100, (2, 16))),
        "LSTM cell, 5,000 steps": (UnrolledLSTM(), torch.randn(5000, 1, 8)),
    }
    print(f"| Model | {' | '.join(tools)} | whygrad after backward |")
    print("|---" * (len(tools) + 2) + "|")
    for name, (model, inputs) in cases.items():
        loss, cells = model(inputs).sum(), []
        for tool in tools.values():
            try:
                cells.append("{:.2f} s, {} nodes".format(*best_of_three(tool, model, inputs, loss)))
            except (RecursionError, RuntimeError) as error:
                cells.append(f"{type(error).__name__}: {str(error)[:34]}")
        loss.backward()
        cells.append(f"{best_of_three(with_whygrad, model, inputs, loss)[0]:.2f} s")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def scale() -> None:
    """Leave Graphviz out: it sees the same few boxes at every size, which would flatter us."""
    families = {
        "LSTM steps": (500, lambda n: (UnrolledLSTM(), torch.randn(n, 1, 8))),
        "Transformer layers": (32, lambda n: (Transformer(n), torch.randint(100, (2, 16)))),
    }
    for name, (small, make) in families.items():
        times = []
        for size in (small, 10 * small):
            model, inputs = make(size)
            times.append(best_of_three(draw, model(inputs).sum(), model)[0])
        print(f"{name}, {small} to {10 * small}: {times[1] / times[0]:.1f} times the cost")


if __name__ == "__main__":
    torch.set_num_threads(1)
    compare()
    scale()
