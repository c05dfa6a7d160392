#!/usr/bin/env python3
"""Score the cases in another setting: python benchmarks/score_elsewhere.py SETTING [FOLDER]

device      every tensor is made on the test device of tests/device
compiled    every outermost call of a module with parameters goes through torch.compile
eager       the same, as under `whygrad run --eager`
light       under `--light --steps 300`, with each outermost training loop repeated to get there
"""

import re
import sys
from pathlib import Path
from types import ModuleType

import score
import torch

# Not a file, so that whygrad takes these lines for PyTorch's and never blames one.
COMPILING = """
import torch

plain, depth = torch.nn.Module.__call__, 0
compiled = torch.compile(lambda module, *a, **k: plain(module, *a, **k), backend="eager")

def call(module, *args, **kwargs):
    global depth
    if torch.compiler.is_compiling() or depth or next(module.parameters(), None) is None:
        return plain(module, *args, **kwargs)
    depth += 1
    try:
        return compiled(module, *args, **kwargs)
    finally:
        depth -= 1

torch.nn.Module.__call__ = call
"""


LOOP = re.compile(r"^(for (?:step|epoch|episode|index)\b.* in )(.*):$", re.MULTILINE)


def enter(setting: str) -> None:
    if setting == "light":
        score.OPTIONS += ["--light", "--steps", "300"]
        score.REWRITES.append((LOOP, r"\1[*\2] * 50:"))
        return
    if setting == "device":
        sys.path.append(str(Path(__file__).parents[1] / "tests" / "device"))
        from host_device import DEVICE

        torch.set_default_device(DEVICE)
        return
    module = sys.modules["compiling"] = ModuleType("compiling")  # Dynamo looks its globals up.
    exec(compile(COMPILING, "<frozen score>", "exec"), vars(module))
    torch.nn.Linear(1, 1)(torch.ones(1))  # Dynamo sets itself up once, before the forks.
    torch.compiler.reset()
    if setting == "eager":
        torch.compiler.set_stance("force_eager")


if __name__ == "__main__":
    if sys.argv[1:2] not in (["device"], ["compiled"], ["eager"], ["light"]):
        sys.exit(__doc__)
    enter(sys.argv.pop(1))
    sys.exit(score.main())
