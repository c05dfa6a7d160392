import numpy as np
import torch
from torch import nn

rng = np.random.default_rng(5)
torch.manual_seed(5)
table = rng.normal(size=(60, 5)).astype("float32")
churned = (table[:, 0] - table[:, 3] > 0).astype("float32")
data = torch.utils.data.TensorDataset(torch.tensor(table), torch.tensor(churned))
loader = torch.utils.data.DataLoader(data, batch_size=15, shuffle=True)

clf = nn.Sequential(nn.Linear(5, 8), nn.ReLU(inplace=True), nn.Linear(8, 1), nn.Sigmoid())
criterion = nn.BCELoss()
optimizer = torch.optim.Adam(clf.parameters(), lr=0.02)

for rows, labels in loader:
    rows.clamp_(-3, 3)
    optimizer.zero_grad()
    prob = clf(rows)
    prob.squeeze_(1)  # culprit
    loss = criterion(prob, labels)
    loss.backward()
    optimizer.step()
    print("bce %.3f" % loss.item())
