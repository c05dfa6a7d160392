import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.users = nn.Embedding(12, 6)  # culprit
        self.items = nn.Embedding(15, 6)  # culprit
        self.score = nn.Sequential(nn.Linear(12, 8), nn.ReLU(), nn.Linear(8, 1))

    def forward(self, user, item):
        return self.score(torch.cat([self.users(user), self.items(item)], -1))[:, 0]  # culprit


ranker = Ranker()
dense_opt = torch.optim.Adam(ranker.score.parameters(), lr=1e-2)
table_opt = torch.optim.Adagrad([ranker.users.weight, ranker.items.weight], lr=0.1)  # culprit
scaler = torch.amp.GradScaler("cpu", init_scale=256.0)

for step in range(14):
    user, item = torch.randint(12, (32,)), torch.randint(15, (32,))
    for opt in (dense_opt, table_opt):
        opt.zero_grad()  # culprit
    with torch.autocast("cpu", dtype=torch.bfloat16):
        logits = ranker(user, item)
    loss = F.binary_cross_entropy_with_logits(logits.float(), ((user + item) % 2).float())
    scaler.scale(loss).backward()
    for opt in (dense_opt, table_opt):
        scaler.unscale_(opt)
    nn.utils.clip_grad_norm_(ranker.parameters(), 5.0)
    scaler.step(dense_opt)  # culprit
    scaler.update()
    print(step, loss.item(), scaler.get_scale())
