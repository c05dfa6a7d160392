import torch

torch.manual_seed(0)

spectra = torch.rand(4, 20)
measured = torch.tensor([0.6, 0.0, 0.3, 0.1]) @ spectra


def project(w):
    w = w.clamp(min=0)
    return w / w.sum()


mix = torch.full((4,), 0.25, requires_grad=True)
opt = torch.optim.SGD([mix], lr=0.5)

for it in range(12):
    opt.zero_grad()
    residual = (mix @ spectra - measured).square().mean()
    residual.backward()
    opt.step()
    with torch.no_grad():
        mix.copy_(project(mix))
    print(it, residual.item())
print(mix.tolist())
