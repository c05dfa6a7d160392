import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class GradCam:
    def __init__(self, model, layer):
        self.model = model
        layer.register_forward_hook(self.remember)

    def remember(self, module, inputs, output):
        self.activation = output  # culprit

    def __call__(self, image):
        logits = self.model(image)
        mirrored = self.model(image.flip(-1))  # culprit
        label = (logits + mirrored).argmax().item()
        activation = self.activation  # culprit
        (slope,) = torch.autograd.grad(logits[0, label], activation)  # culprit
        weights = slope.mean((2, 3), keepdim=True)
        return label, F.relu((weights * activation).sum(1)).detach()


model = nn.Sequential(
    nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)
).eval()
explain = GradCam(model, model[1])

for image in torch.randn(3, 1, 3, 8, 8):
    label, heat = explain(image)
    print(label, heat.max().item())
