import copy
import torch
from torch import nn, optim

torch.manual_seed(2)
def make(n):
    x = torch.randn(n, 12)
    return list(zip(x.split(8), (x[:, 0] > x[:, 1]).long().split(8)))
loaders = {'train': make(41), 'val': make(17)}
sizes = {'train': 41, 'val': 17}
net = nn.Sequential(nn.Linear(12, 24), nn.ReLU(), nn.Dropout(0.2), nn.Linear(24, 2))
opt = optim.Adam(net.parameters(), lr=1e-2)
best_acc, best_wts = 0.0, copy.deepcopy(net.state_dict())

for epoch in range(5):
    for phase in ['train', 'val']:
        net.train(phase == 'train')
        running_loss = 0.0
        running_corrects = 0
        for inputs, labels in loaders[phase]:
            opt.zero_grad()
            with torch.set_grad_enabled(phase == 'train'):
                outputs = net(inputs)
                _, preds = torch.max(outputs, 1)
                loss = nn.functional.cross_entropy(outputs, labels)
                if phase == 'train':
                    loss.backward()
                    opt.step()
            running_loss += loss.item() * inputs.size(0)
            running_corrects += torch.sum(preds == labels.data)
        acc = running_corrects.double() / sizes[phase]
        print('{} Loss: {:.4f} Acc: {:.4f}'.format(phase, running_loss / sizes[phase], acc))
        if phase == 'val' and acc > best_acc:
            best_acc, best_wts = acc, copy.deepcopy(net.state_dict())
net.load_state_dict(best_wts)
