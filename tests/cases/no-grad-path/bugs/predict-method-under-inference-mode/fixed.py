import torch
from torch import nn

torch.manual_seed(0)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


class Regressor:
    def __init__(self):
        self.net = mlp(4, 2)

    @torch.inference_mode()
    def predict(self, x):
        return self.net(x)

    def fit(self, data):
        opt = torch.optim.AdamW(self.net.parameters(), lr=0.01)
        for x, y in data:
            pred = self.net(x)
            opt.zero_grad()
            loss = (pred - y).abs().mean()
            loss.backward()
            opt.step()


Regressor().fit(batches(3))
