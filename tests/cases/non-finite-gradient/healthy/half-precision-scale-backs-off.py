"""Float16 training whose first scaled gradients overflow; the scaler skips those steps and then settles."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def main():
    net = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 1))
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-2)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**18)
    skipped = 0
    for step in range(24):
        x = torch.randn(16, 6)
        with torch.autocast("cpu", dtype=torch.float16):
            loss = F.mse_loss(net(x).float(), 2 * x[:, :1] + 1)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        norm = nn.utils.clip_grad_norm_(net.parameters(), 2.0)
        skipped += int(not norm.isfinite())
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    print(f"loss {loss.item():.3f}, skipped {skipped}, scale {scaler.get_scale()}")


if __name__ == "__main__":
    main()
