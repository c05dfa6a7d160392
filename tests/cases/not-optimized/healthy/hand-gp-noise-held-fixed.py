"""Gaussian process hyperparameters by Rprop-like steps. The noise is known: its gradient is only reported."""
import torch

torch.manual_seed(26)
x = torch.linspace(0, 4, 14, dtype=torch.double)
y = torch.sin(2 * x) + 0.1 * torch.randn_like(x)
log_len, log_amp, log_noise = (torch.tensor(v, dtype=torch.double, requires_grad=True) for v in (0.5, 0.5, -2.3))
FREE = [log_len, log_amp]

nlls = []
for k in range(15):
    K = (2 * log_amp - 0.5 * ((x[:, None] - x) / log_len.exp()) ** 2).exp()
    K = K + (2 * log_noise).exp() * torch.eye(14)
    nll = -torch.distributions.MultivariateNormal(torch.zeros_like(x), K).log_prob(y)
    log_len.grad = log_amp.grad = log_noise.grad = None
    nll.backward()
    nlls.append(nll.item())
    print(f"{k:2d} nll {nlls[-1]:.3f} sensitivity to the noise level {log_noise.grad:.3f}")
    for h in FREE:
        h.data -= 0.2 * 0.85**k * h.grad.sign()

assert nlls[-1] < nlls[0] and log_noise.item() == -2.3
