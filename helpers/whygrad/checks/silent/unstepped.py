"""not-optimized: an optimizer's parameters get gradients, and it never takes a step."""

from collections import Counter
from collections.abc import Container, Iterator

from torch.optim import Optimizer

from ...analysis.evidence import Evidence
from ...analysis.names import summary
from ...record.history import parameters_of
from .docket import LONG_WAIT, PATIENCE, Suspicion
from .ledger import Account, Backward, Ledger, tensors
from .sentry import broken_gradients


class Unstepped:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.record = ledger, ledger.record
        self.passes: Counter[object] = Counter()  # for each optimizer, by its making

    def check(self, backward: Backward, stepped: Container[Optimizer]) -> Iterator[Suspicion]:
        """`stepped` holds the optimizers that have."""
        earlier = self.ledger.recent[-2] if len(self.ledger.recent) > 1 else backward
        for optimizer in [each for each in self.record.optimizers if each not in stepped]:
            key = id(optimizer), self.record.optimizers[optimizer].time
            mine = set(map(id, parameters_of(optimizer)))
            accounts = [account for account in backward.fed if account.key in mine]
            # While gradients only add up, a step may yet come.
            if accounts and (accounts[0].wiped or earlier.applied) and not earlier.input_read:
                self.passes[key] += 1
                if self.passes[key] == PATIENCE and not broken_gradients(tensors(accounts)):
                    yield from self._suspect(optimizer, backward, accounts, key)

    def _suspect(
        self, optimizer: Optimizer, backward: Backward, accounts: list[Account], key: object
    ) -> Iterator[Suspicion]:
        evidence, ledger = Evidence(self.record), self.ledger
        if all(map(evidence.names.is_in_eval, tensors(accounts))):
            return  # The model is being attacked or studied, and its optimizer came along.
        names, title = evidence.named(tensors(accounts)), evidence.names.of_optimizer(optimizer)
        made, computing = (
            self.record.optimizers[optimizer].site,
            (backward.op.site, "computed here"),
        )
        finding = evidence.finding(
            "not-optimized",
            f"{title} never takes a step, so the gradient of {summary(names)} is never applied",
            (made, "made here") if made else computing,
            [computing],
            names=names,
            why="Backward only fills `.grad`. It is the step that changes the weights.",
            fix=f"Call `step()` on {title} after the backward pass.",
        )

        def verdict(ending: bool) -> bool | None:
            changed = (ledger.written_since(param, backward.time) for param in tensors(accounts))
            if any(account.trained or account.read for account in accounts) or any(changed):
                return False
            finding.count = self.passes[key]
            return finding.count >= (PATIENCE + 1 if ending else LONG_WAIT) or None

        yield Suspicion(finding, verdict)
