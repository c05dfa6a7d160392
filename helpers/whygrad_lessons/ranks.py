"""Process groups inside a notebook, on the CPU and the loopback address."""

import gc
import multiprocessing
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from unittest import mock

import torch
from torch import distributed as dist

PATIENCE = 20  # seconds that one rank waits for the other


def on_two_ranks(function: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
    """Call `function` here as rank 0, and in a second process as rank 1. Return both results.

    The second process is a fork, so it knows the notebook's code and shares its memory.
    """
    if not hasattr(os, "fork"):
        raise OSError("This lesson forks its second rank. On Windows, run it under WSL.")

    def run(rank: int) -> Any:
        _join(folder, rank, ranks=2)
        torch.manual_seed(0)
        return function(*args, **kwargs)

    def second_rank() -> None:
        torch.set_num_threads(1)  # A fork has none of its parent's threads.
        warnings.simplefilter("ignore")
        try:
            theirs.send((run(1), None))
        except Exception as error:
            theirs.send((None, repr(error)))
        theirs.poll(3)  # Leaving at once would hide rank 0's own error behind a lost connection.

    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    with _meeting_place() as folder:
        other = context.Process(target=second_rank, daemon=True)
        # Were the fork to collect an earlier group, it would wait for threads that it lacks.
        gc.freeze()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            other.start()  # Python warns of any fork in a process with threads, as a kernel is.
        gc.unfreeze()
        try:
            first = run(0)
            second, error = ours.recv() if ours.poll(PATIENCE) else (None, "no answer")
        finally:
            other.kill()
            other.join()
            if dist.is_initialized():
                dist.destroy_process_group()
    if error:
        raise RuntimeError(f"rank 1 failed: {error}")
    return [first, second]


@contextmanager
def one_process_group() -> Iterator[None]:
    """Let DistributedDataParallel run in this process alone."""
    with _meeting_place() as folder:
        _join(folder, rank=0, ranks=1)
        try:
            yield
        finally:
            dist.destroy_process_group()


@contextmanager
def _meeting_place() -> Iterator[str]:
    # Left to itself, Gloo listens on the address of the machine's host name.
    loopback = {"linux": "lo", "darwin": "lo0"}.get(sys.platform)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, {"GLOO_SOCKET_IFNAME": loopback} if loopback else {}),
    ):
        yield folder


def _join(folder: str, rank: int, ranks: int) -> None:
    store = dist.FileStore(os.path.join(folder, "store"), ranks)
    timeout = timedelta(seconds=PATIENCE)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks, timeout=timeout)
