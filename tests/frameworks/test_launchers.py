"""`whygrad run` follows the ranks that Lightning and Accelerate start for themselves."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

LIGHTNING = """\
import sys, lightning, torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
        self.automatic_optimization = False
    def training_step(self, batch):
        self.manual_backward(self.layer(batch).square().mean())
        self.optimizers().step()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)
if __name__ == "__main__":
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy=sys.argv[1], max_epochs=1, **quiet
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(24, 4), batch_size=2))
    print("trained")
"""
ACCELERATE = """\
import accelerate, torch
def train():
    accelerator, layer = accelerate.Accelerator(), torch.nn.Linear(4, 1)
    model, optimizer = accelerator.prepare(layer, torch.optim.SGD(layer.parameters(), lr=0.01))
    for _ in range(6):
        accelerator.backward(model(torch.randn(2, 4)).square().mean())
        optimizer.step()
accelerate.debug_launcher(train)
print("trained")
"""


@pytest.mark.parametrize(
    ("library", "words", "steps"),
    [
        ("lightning", ["train.py", "ddp"], 12),
        ("lightning", ["train.py", "ddp_spawn"], 12),
        ("lightning", ["--steps", "5", "train.py", "ddp"], 10),
        ("lightning", ["--steps", "5", "train.py", "ddp_fork"], 10),
        ("accelerate", ["train.py"], 12),
    ],
)
def test_two_ranks_that_never_clear_their_gradients_give_one_finding(library, words, steps):
    if find_spec(library) is None:
        pytest.skip(f"needs {library}")
    Path("train.py").write_text(LIGHTNING if library == "lightning" else ACCELERATE)
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    ended = subprocess.run(
        [sys.executable, "-m", "whygrad", "run", "--strict", "--json", "r.json", *words],
        env={**os.environ, "MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": loopback},
        capture_output=True,
        text=True,
        timeout=400,
    )
    report = json.loads(Path("r.json").read_text())
    findings = [(finding["kind"], finding["ranks"]) for finding in report["findings"]]
    assert findings == [("stale-gradient", [0, 1])], ended.stderr
    assert (ended.returncode, report["watched"]["steps"]) == (1, steps), ended.stderr
    assert ("trained" in ended.stdout) == ("--steps" not in words)
    assert (ended.stderr.count("stale-gradient:"), "Traceback" in ended.stderr) == (1, False)
    assert sorted(os.listdir()) == ["r.json", "train.py"]
