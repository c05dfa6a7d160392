import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(90)
cnn = nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.Flatten(), nn.Dropout(.1), nn.Linear(216, 2))
opt = torch.optim.Adam(cnn.parameters(), 5e-3)
for _ in range(10):
    x = torch.randn(16, 1, 6, 6)
    opt.zero_grad()
    F.cross_entropy(cnn(x), (x[:, 0, :3].sum((1, 2)) > 0).long()).backward()
    opt.step()

cnn.eval()
store = {}
def grab(module, inp, out):
    out.retain_grad()
    store['act'] = out
handle = cnn[2].register_forward_hook(grab)
saliency, cams, confidences = [], [], []
for img in torch.randn(8, 1, 1, 6, 6):
    img = img.clone().requires_grad_()
    scores = cnn(img)
    top = scores.argmax().item()
    confidences.append(scores.softmax(1)[0, top].item())
    cnn.zero_grad()
    scores[0, top].backward()
    saliency.append(img.grad.data.abs().max(1)[0])
    act = store.pop('act')
    cams.append(F.relu((act.grad.mean((2, 3), keepdim=True) * act.detach()).sum(1)))
handle.remove()
print(torch.cat(saliency).mean().item(), torch.cat(cams).max().item(), confidences)
