"""Gauges for a training step: its time, its passes through a module, and what it saves."""

import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

Step = Callable[[], object]

# CPU time ignores other programs on a shared machine, but on Windows it ticks only every 16 ms.
_clock = time.perf_counter if sys.platform == "win32" else time.process_time


def compare_times(
    steps: Sequence[Step], prepare: Callable[[Step], object] = lambda step: None, rounds: int = 20
) -> None:
    """Print each step's time, and its ratio to the first's. `prepare(step)` is not timed."""
    best = dict.fromkeys(steps, float("inf"))
    # Taking turns, and keeping the best of each, evens out whatever else the machine is doing.
    for _ in range(rounds):
        for step in steps:
            prepare(step)
            step()  # An optimizer's first step allocates its state.
            start = _clock()
            step()
            best[step] = min(best[step], _clock() - start)
    for step, seconds in best.items():
        print(f"{step.__name__:10} {1000 * seconds:5.1f} ms  {seconds / best[steps[0]]:.2f}x")


def count_passes(step: Step, module: nn.Module) -> tuple[int, int]:
    """How often `step` goes forward, and how often backward, through `module`."""
    forward, backward = [], []
    with (
        module.register_forward_hook(lambda *_: forward.append(1)),
        next(module.parameters()).register_hook(lambda _: backward.append(1)),
    ):
        step()
    return len(forward), len(backward)


def peak_megabytes(step: Step) -> float:
    """The most memory that tensors saved for backward, weights included, held at one time."""
    sizes = [0.0]
    with _saved_tensors(on_save=sizes.append):
        step()
    return max(sizes)


def kept_megabytes(step: Step, steps: int = 30) -> list[float]:
    """Keep what each `step()` returns, and measure the saved tensors that are still alive."""
    kept, sizes = [], []
    with _saved_tensors() as megabytes:
        for _ in range(steps):
            kept.append(step())
            sizes.append(megabytes())
    return sizes


@contextmanager
def _saved_tensors(on_save: Callable[[float], object] = float) -> Iterator[Callable[[], float]]:
    """Give a function that measures what was saved in this block and is not yet freed."""
    alive: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    def megabytes() -> float:
        storages = [saved.untyped_storage() for saved in alive.values()]
        return sum({s.data_ptr(): s.nbytes() for s in storages}.values()) / 1e6

    def pack(tensor: Tensor) -> Tensor:
        held = tensor.detach()  # Only the graph holds this object, so it dies when that is freed.
        alive[id(held)] = held
        on_save(megabytes())
        return held

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda held: held):
        yield megabytes
