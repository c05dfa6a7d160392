import torch
import torch.nn.functional as F
from torch import nn

from monitoring_fixed import ActivationMonitor

torch.manual_seed(0)


def main():
    encoder = nn.Sequential(
        nn.Embedding(20, 8),
        nn.TransformerEncoderLayer(8, 2, 24, dropout=0.0, batch_first=True),
        nn.Linear(8, 20),
    )
    monitor = ActivationMonitor(encoder, ["1.linear1", "1.linear2"])
    optimizer = torch.optim.Adam(encoder.parameters(), lr=1e-2)
    losses = []
    for step in range(22):
        ids = torch.randint(1, 20, (6, 7))
        corrupted = ids.masked_fill(torch.rand(6, 7) < 0.2, 0)
        loss = F.cross_entropy(encoder(corrupted).transpose(1, 2), ids)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    print(torch.stack(losses).mean().item(), monitor.peaks())


if __name__ == "__main__":
    main()
