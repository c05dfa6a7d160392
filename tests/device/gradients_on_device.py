"""The gradient check and the measurements, on a device that has no float64."""

import math

import pytest
import torch
from host_device import DEVICE, refuse_float64, syncs
from torch import nn
from whygrad import check_gradients, compare_gradients, gradient_stats, loss_shares


@pytest.fixture(autouse=True)
def without_float64():
    torch.manual_seed(0)
    refuse_float64(1)
    yield
    refuse_float64(0)


def layers(middle):
    return nn.Sequential(nn.Linear(4, 6), middle, nn.Linear(6, 2)).to(DEVICE)


def batch():
    return torch.randn(5, 4).to(DEVICE)


class Sine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, angle, factor):
        ctx.save_for_backward(angle)
        ctx.factor = factor
        return angle.sin()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].cos() * ctx.factor, None


@pytest.mark.parametrize("dtype", [torch.float, torch.half])
@pytest.mark.parametrize("middle", [nn.Tanh(), nn.ReLU(), nn.LayerNorm(6)], ids=str)
def test_a_right_gradient_passes(middle, dtype):
    assert check_gradients(layers(middle).to(dtype), batch().to(dtype))


def test_a_wrong_backward_and_a_cut_are_named():
    net, x = layers(nn.Tanh()), batch()
    (wrong,) = check_gradients(lambda: Sine.apply(net(x), 1.01)).culprits
    assert wrong.op == "Sine" and "1.01 times the true one" in wrong.how
    assert [c.op for c in check_gradients(lambda: net(x) * net(x).detach()).culprits] == ["detach"]
    assert [c.op for c in check_gradients(lambda: (0 * net(x)).sqrt()).culprits] == ["sqrt"]


def test_tensors_made_on_the_device_inside_the_call():
    net, x = layers(nn.Dropout()), batch()
    result = check_gradients(lambda: net(x).to("host") * torch.arange(2, device=DEVICE).exp())
    assert result and max(row.error for row in result.rows) < 1e-6


def test_code_that_needs_the_device_is_checked_there_in_float32():
    net, x = layers(nn.Tanh()), batch()

    def loss(factor):
        assert net[0].weight.device == DEVICE
        return Sine.apply(net(x), factor)

    assert [check_gradients(loss, factor).verdict for factor in (1, 2)] == ["pass", "fail"]


def test_two_ways_are_compared():
    net, x = layers(nn.Tanh()), batch()
    result = compare_gradients(lambda: net(x).mean(), lambda: net(x).sum(), net)
    assert result.rows[0].note == "the second is 10 times the first"


def test_gradient_stats_waits_once_whatever_it_finds():
    grads = {"plain": [3, 4, 0], "huge": [3e30, 4e30, 0], "nan": [math.nan, math.inf, 1]}
    params = {name: nn.Parameter(torch.ones(3).to(DEVICE)) for name in grads}
    for name, param in params.items():
        param.grad = torch.tensor(grads[name], dtype=torch.float).to(DEVICE)
    before = syncs()
    stats = gradient_stats(params)
    assert syncs() == before + 1
    assert stats["plain"][:4] == pytest.approx((5, 5 / 3**0.5, 1 / 3, 0))
    assert (stats["huge"].norm, stats["nan"].nonfinite) == (pytest.approx(5e30), 2)


def test_loss_shares():
    w = nn.Parameter(torch.ones(2).to(DEVICE))
    shares = loss_shares({"a": 3 * w[0] + 4 * w[1], "b": -w[0]}, w)
    assert (shares.norm["a"], shares.cosine["a", "b"]) == pytest.approx((5, -0.6))
