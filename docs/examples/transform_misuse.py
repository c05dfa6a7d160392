import torch

norm = torch.nn.BatchNorm1d(3)  # wrong
# right: norm = torch.nn.BatchNorm1d(3, track_running_stats=False)
jacobian = torch.func.jacrev(norm)(torch.randn(8, 3))
