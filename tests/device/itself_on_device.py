"""The test device has the traits of a GPU that the other tests rely on."""

import threading

import pytest
import torch
from host_device import DEVICE, refuse_float64, syncs


def test_backward_runs_on_another_thread():
    x, threads = torch.ones(2, device=DEVICE, requires_grad=True), []
    x.register_hook(lambda gradient: threads.append(threading.get_ident()))
    (3 * x).sum().backward()
    assert x.grad.tolist() == [3, 3]
    assert len(threads) == 1 and threads[0] != threading.get_ident()


def test_only_what_would_wait_is_counted():
    x, before = torch.ones(2, device=DEVICE), syncs()
    x.exp().sum()
    torch.empty(2).copy_(x, non_blocking=True)
    assert syncs() == before
    assert (x.sum().item(), bool(x.any()), x.tolist(), x.cpu().is_cpu) == (2, True, [1, 1], True)
    assert syncs() == before + 4


def test_float64_can_be_refused():
    refuse_float64(1)
    try:
        with pytest.raises(TypeError, match="float64"):
            torch.ones(2, device=DEVICE).double()
    finally:
        refuse_float64(0)
