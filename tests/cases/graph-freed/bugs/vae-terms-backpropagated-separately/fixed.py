import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(2)


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(20, 11), nn.LeakyReLU(0.1, inplace=True))
        self.mu, self.logvar = nn.Linear(11, 3), nn.Linear(11, 3)
        self.decode = nn.Linear(3, 20)

    def forward(self, x):
        h = self.body(x)
        mu, logvar = self.mu(h), self.logvar(h)
        z = mu + torch.randn_like(mu) * (0.5 * logvar).exp()
        return self.decode(z), mu, logvar


vae = VAE()
optimizer = torch.optim.Adam(vae.parameters())
history = []
for step in range(6):
    x = torch.rand(9, 20).round_()
    logits, mu, logvar = vae(x)
    optimizer.zero_grad()
    reconstruction = F.binary_cross_entropy_with_logits(logits, x)
    history.append(reconstruction.detach())
    loss = reconstruction
    if step >= 2:
        kl = -0.5 * (1 + logvar - mu**2 - logvar.exp()).mean()
        loss = loss + 0.1 * kl
    loss.backward()
    optimizer.step()
print(torch.stack(history))
