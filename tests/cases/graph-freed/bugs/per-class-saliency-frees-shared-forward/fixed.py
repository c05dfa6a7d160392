import torch
from torch import nn

torch.manual_seed(13)

classifier = nn.Sequential(nn.Conv1d(2, 6, 5), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(96, 4))
classifier.eval()


def saliency(trace):
    trace = trace.detach().requires_grad_()
    probs = classifier(trace).softmax(1)
    maps = []
    for label in range(probs.size(1)):
        (slope,) = torch.autograd.grad(probs[:, label].sum(), trace, retain_graph=True)
        heat = slope.abs().amax(1)
        heat /= heat.amax(1, keepdim=True) + 1e-9
        maps.append(heat)
    return torch.stack(maps, 1), probs.detach()


for patient in range(3):
    maps, probs = saliency(torch.randn(1, 2, 20))
    print(patient, probs.argmax().item(), maps.argmax(2).tolist())
