import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for x in torch.randn(6, 16, 8):
    loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

model.eval()
held_out = torch.randn(192, 8)
predictions = []
for x in held_out.split(8):
    with torch.no_grad():
        probabilities = model(x).softmax(1)
    predictions.append(probabilities.cpu())

correct = torch.cat(predictions).argmax(1) == held_out[:, :3].argmax(1)
print(f"accuracy {correct.float().mean().item():.2f}")
