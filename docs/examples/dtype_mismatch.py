import numpy as np
import torch

critic = torch.nn.Linear(4, 1)
returns = torch.from_numpy(np.ones((8, 1)))  # wrong
# right: returns = torch.from_numpy(np.ones((8, 1))).to(torch.float32)
loss = torch.nn.functional.huber_loss(critic(torch.randn(8, 4)), returns)
loss.backward()
