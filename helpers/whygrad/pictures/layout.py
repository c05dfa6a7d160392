"""Run Graphviz in a child process, where its crashes and warnings cannot reach the user's."""

import os
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from importlib.util import find_spec

MOST_NODES, MOST_CROSSED_ROWS, MOST_SECONDS = 1000, 4000, 20
NARROW = "Use draw(output, model) with a smaller depth=, or open= fewer modules."
# The child imports neither whygrad nor torch, so it starts fast and stays small.
CHILD = """import sys
sys.path.append(sys.argv[1])
from pygraphviz import AGraph
graph = AGraph(string=sys.stdin.buffer.read().decode())
if sys.argv[2] == "png":
    graph.graph_attr.update(bgcolor="white", dpi="144", size="100,100")
sys.stdout.buffer.write(graph.draw(format=sys.argv[2], prog="dot"))"""


def refuse_large(nodes: int, source: str = "") -> None:
    """Graphviz adds a hidden node wherever an edge crosses a row, so long edges cost the most."""
    targets, row, crossed = defaultdict(list), dict[str, int](), 0
    for start, end in re.findall(r"(?m)^\s*(\w+) -> (\w+)\b(?!.*constraint=False)", source):
        targets[start].append(end)
    with suppress(CycleError):
        for node in TopologicalSorter(targets).static_order():
            row[node] = 1 + max((row[end] for end in targets.get(node, ())), default=0)
            crossed += sum(row[node] - row[end] for end in targets.get(node, ()))
    if nodes > MOST_NODES or crossed > MOST_CROSSED_ROWS:
        raise ValueError(f"{nodes} nodes, so linked, are too many to lay out. {NARROW}")


@lru_cache(maxsize=64)
def lay_out(source: str, form: str) -> bytes:
    """Render DOT as "svg" or "png"."""
    if (spec := find_spec("pygraphviz")) is None:
        raise ImportError("Pictures need pygraphviz: pip install 'pygraphviz>=2'")
    folder = os.path.dirname(os.path.dirname(spec.origin or ""))
    command, dot = [sys.executable, "-P", "-c", CHILD, folder, form], source.encode()
    try:
        child = subprocess.run(command, input=dot, capture_output=True, timeout=MOST_SECONDS)
    except subprocess.TimeoutExpired:
        raise RuntimeError(f"Graphviz found no layout in {MOST_SECONDS} s. {NARROW}") from None
    if child.returncode or not child.stdout:
        reason = child.stderr.decode(errors="replace").strip()[-300:]
        raise RuntimeError(f"Graphviz failed with status {child.returncode}: {reason}")
    if form != "svg":
        return child.stdout
    # Comments, titles and ids hold only node numbers, and would swell every notebook.
    needless = (
        rb'(?s)^.*?(?=<svg)|<!--.*?-->\s*|<title>.*?</title>\s*| (id="\w+|text-anchor="start)"'
    )
    return re.sub(needless, b"", child.stdout).replace(b'dasharray="1,5"', b'dasharray="1.5,2"')
