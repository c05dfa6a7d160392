"""A loop that updates weights by hand has no step. Each backward pass looks back for one."""

from torch import Tensor

from ...compat.tensors import storage_of, version_of
from ...source.sites import Site
from .ledger import Account, Ledger, Step, tensors


class HandUpdates:
    """An update is a write to a leaf whose gradient the program reads, after a pass has fed it."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.record = ledger, ledger.record
        self.accounts: list[Account] = []  # of the latest update
        self.site: Site | None = None

    @property
    def weights(self) -> list[Tensor]:
        return tensors(self.accounts)

    def since_last_pass(self) -> Step | None:
        ledger = self.ledger
        if not ledger.recent or not (last := ledger.recent[-1]).put_to_use:
            return None
        optimized = set(map(id, self.record.optimized()))
        read = [a for a in ledger.accounts.values() if a.read and a.key not in optimized]
        params = [param for param in tensors(read) if param.is_leaf and param.requires_grad]
        fed = {account.key for account in last.fed}
        updated = [p for p in params if id(p) in fed and ledger.written_since(p, last.time)]
        if not updated:
            return None
        self.accounts = [ledger.settle(param) for param in updated]
        self.site = self.record.rewrites[storage_of(updated[0])].site
        step = Step(None, params, self.site, self.accounts, passes={last: self.accounts})
        step.unfed = [a for a in map(ledger.account, params) if a.gradient is None]
        for account, param in zip(self.accounts, updated, strict=True):
            # A gradient that the program has scaled since is kept on purpose, as momentum.
            intact = account.held and param.grad is not None
            intact = intact and version_of(param.grad) == account.version  # type: ignore[arg-type]
            if intact and account.spent:
                step.stale.append((account, account.spent[1]))
            account.spent, account.held = (id(None), last) if intact else None, {}
            account.trained = True
        if step.stale:
            step.site = self.record.rewrites[storage_of(tensors([step.stale[0][0]])[0])].site
        return step
