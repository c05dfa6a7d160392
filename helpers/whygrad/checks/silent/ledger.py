"""Whose gradient lies in each `.grad`, and what becomes of it."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from weakref import ref

from torch import Tensor, nn
from torch.optim import Optimizer

from ...compat.tensors import is_plain, storage_of, version_of
from ...record.history import Op, Record, Ref, parameters_of
from ...source.sites import Site


@dataclass(eq=False)
class Backward:
    op: Op
    time: int
    adds: bool  # Its loss is a sum.
    compiled: bool
    fed: list[Account] = field(default_factory=list)
    applied: dict[int, int] = field(default_factory=dict)  # by which optimizers (ids), and when
    wiped_at: Site | None = None
    put_to_use: bool = False  # Something other than a step has looked at its gradients.
    input_read: bool = False  # The program took a gradient from it that is not a parameter's.

    def roots(self) -> list[Tensor | None]:
        return [root() for root in self.op.inputs]


@dataclass(eq=False)
class Account:
    """One leaf tensor."""

    param: Ref
    key: int  # its id
    is_parameter: bool
    opened: int  # when we first met it
    gradient: Ref | None = None
    version: int | None = None
    checked: int = 0
    held: dict[Site | None, Backward] = field(default_factory=dict)  # in `.grad`, not yet applied
    spent: tuple[int, Backward] | None = None  # in `.grad`, and applied by that optimizer
    wiped: Backward | None = None  # the latest that was cleared unapplied
    trained: bool = False
    steps: int = 0  # with a gradient
    hunger: int = 0  # steps without a gradient, before the first with one
    explained: bool = False  # its hunger, that is
    idle: int = 0  # steps for which it had a gradient and no optimizer
    read: bool = False


@dataclass
class Step:
    """What one optimizer step is about to apply, or what an update by hand has applied."""

    optimizer: Optimizer | None
    params: list[Tensor]
    site: Site | None
    fed: list[Account] = field(default_factory=list)
    unfed: list[Account] = field(default_factory=list)
    stale: list[tuple[Account, Backward]] = field(default_factory=list)
    passes: dict[Backward, list[Account]] = field(default_factory=dict)


class Ledger:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.accounts: dict[int, Account] = {}
        self.recent: deque[Backward] = deque(maxlen=16)

    def account(self, param: Tensor) -> Account:
        account = self.accounts.get(id(param))
        if account is None or account.param() is not param:
            account = Account(
                ref(param), id(param), isinstance(param, nn.Parameter), self.record.time
            )
            self.accounts[id(param)] = account
        return account

    def settle(self, param: Tensor) -> Account:
        """Notice whether `.grad` has been replaced or overwritten since we last looked."""
        account = self.account(param)
        if account.held or account.spent:
            gradient = param.grad
            if gradient is None or account.gradient is None or account.gradient() is not gradient:
                self.clear(account, None)
            elif self.record.rewrites:
                write = self.record.rewrites.get(storage_of(gradient))
                if write and write.time >= account.checked:
                    self.clear(account, write.site)
            # An optimizer of the user's may zero `.grad` inside its step, where we do not look.
            # And a program that scales a used gradient down means to keep it.
            if account.spent and not account.held and gradient is not None:
                decayed = account.read and version_of(gradient) != account.version
                account.spent = account.spent if has_gradient(param) and not decayed else None
        return account

    def clear(self, account: Account, site: Site | None) -> None:
        gradient = account.gradient() if account.held and account.gradient else None
        for backward in account.held.values():
            account.wiped, backward.wiped_at = backward, site or backward.wiped_at
            backward.put_to_use |= gradient is not None and version_of(gradient) != account.version
        account.held, account.spent = {}, None

    def credit(self, backward: Backward, params: list[Tensor]) -> None:
        self.recent.append(backward)
        for param in params:
            if param.is_leaf and (gradient := param.grad) is not None:
                account = self.account(param)
                account.gradient, account.version = ref(gradient), version_of(gradient)
                account.held[backward.op.site], account.checked = backward, self.record.time
                backward.fed.append(account)
            else:  # A hook has taken it.
                backward.put_to_use = True

    def apply(self, optimizer: Optimizer, site: Site | None) -> Step:
        params = [param for param in parameters_of(optimizer) if param.is_leaf]
        step, key = Step(optimizer, params, site), id(optimizer)
        for param in [param for param in params if param.requires_grad] or params:
            account = self.settle(param)
            # Two optimizers may share one gradient. Adding to a used one is another matter.
            if account.spent and (account.held or account.spent[0] == key):
                step.stale.append((account, account.spent[1]))
            for backward in account.held.values():
                backward.applied[key] = self.record.time
                step.passes.setdefault(backward, []).append(account)
                account.spent = (key, backward)
            if account.read and param.grad is not None:
                account.version = version_of(param.grad)
            # A gradient that was assigned by hand, or by a sharding wrapper, counts too.
            fed = bool(account.held) or (not account.trained and has_gradient(param))
            account.trained, account.steps = account.trained or fed, account.steps + fed
            account.held = {}
            (step.fed if fed else step.unfed).append(account)
        return step

    def written_since(self, param: Tensor, time: int) -> bool:
        """Has something other than an optimizer, such as a moving average, changed `param`?"""
        write = self.record.rewrites.get(storage_of(param))
        return write is not None and write.time >= time

    def prune(self) -> None:
        self.accounts = {key: a for key, a in self.accounts.items() if a.param() is not None}

    def lose_track(self) -> None:
        """Some passes will go unseen, so forget what `.grad` holds."""
        self.recent.clear()
        for account in self.accounts.values():
            account.held, account.spent, account.wiped = {}, None, None


def has_gradient(param: Tensor | None) -> bool:
    gradient = None if param is None else param.grad
    if gradient is None or not is_plain(gradient):  # Reading a shard could communicate.
        return gradient is not None
    return bool((gradient.coalesce().values() if gradient.is_sparse else gradient).any())


def tensors(accounts: list[Account]) -> list[Tensor]:
    return [param for account in accounts if (param := account.param()) is not None]
