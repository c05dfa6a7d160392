from dataclasses import dataclass

import torch

torch.manual_seed(0)


@dataclass
class HillCurve:
    potency: torch.Tensor
    slope: torch.Tensor
    top: torch.Tensor

    def __call__(self, dose):
        occupancy = dose**self.slope * self.potency**self.slope
        return self.top * occupancy / (1 + occupancy)


dose = torch.tensor([0.0, 0.1, 0.3, 1.0, 3.0, 10.0]).repeat(3)
response = HillCurve(*torch.tensor([1.6, 0.8, 1.2]))(dose) + 0.02 * torch.randn(18)

potency, slope, top = (torch.tensor(v, requires_grad=True) for v in (1.0, 0.6, 1.0))
curve = HillCurve(potency, slope, top)

for iteration in range(12):
    residual = (curve(dose) - response).square().mean()
    residual.backward()
    with torch.no_grad():
        for p in (potency, slope, top):
            p -= 0.8 * p.grad
            p.grad.zero_()
    print(iteration, residual.item())

print("EC50", 1 / potency.item())
