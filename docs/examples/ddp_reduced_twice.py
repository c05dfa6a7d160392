import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)


class Twice(nn.Linear):
    def forward(self, x):
        for _ in range(2):
            x = checkpoint(super().forward, x, use_reentrant=True)  # wrong
            # right: x = checkpoint(super().forward, x, use_reentrant=False)
        return x


model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(4, 4), Twice(4, 4)))
model(torch.randn(8, 4)).sum().backward()
