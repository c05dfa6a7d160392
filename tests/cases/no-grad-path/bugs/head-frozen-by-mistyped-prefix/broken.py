import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(44)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 7, 3), nn.ReLU(True), nn.AdaptiveAvgPool2d(1))
        self.classifier = nn.Linear(7, 100)

    def forward(self, x):
        return self.classifier(self.features(x).flatten(1))


model = Net()
model.classifier = nn.Linear(7, 2)
model.classifier.bias.data.zero_()
for name, param in model.named_parameters():
    param.requires_grad = name.startswith("fc")  # culprit

optimizer = torch.optim.SGD(model.classifier.parameters(), lr=0.1)
loader = DataLoader(TensorDataset(torch.randn(18, 3, 6, 6), torch.randint(2, (18,))), batch_size=6)

with torch.no_grad():
    print("before", sum(model(x).argmax(1).eq(y).sum().item() for x, y in loader))
for x, y in loader:
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
