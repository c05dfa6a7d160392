import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
layer = nn.Linear(4, 1)
layer.spare = nn.Linear(4, 1)
# right: layer.spare.requires_grad_(False)
model = nn.parallel.DistributedDataParallel(layer)
for _ in range(2):
    model(torch.randn(8, 4)).sum().backward()
