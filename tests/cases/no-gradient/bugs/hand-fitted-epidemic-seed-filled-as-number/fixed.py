import torch

torch.manual_seed(0)

REGIONS, DAYS = 3, 14


def simulate(log_beta, log_gamma, log_seed):
    infected = log_seed.exp().expand(REGIONS)
    susceptible = 1 - infected
    curve = []
    for _ in range(DAYS):
        new = log_beta.exp() * susceptible * infected
        susceptible = susceptible - new
        infected = infected + new - log_gamma.exp() * infected
        curve.append(infected)
    return torch.stack(curve)


observed = simulate(torch.tensor([-0.7, -0.9, -0.5]), torch.tensor(-2.0), torch.tensor(-3.5))

log_beta = torch.full((REGIONS,), -1.0, requires_grad=True)
log_gamma = torch.tensor(-1.7, requires_grad=True)
log_seed = torch.tensor(-4.5, requires_grad=True)

for iteration in range(20):
    misfit = (simulate(log_beta, log_gamma, log_seed).log() - observed.log()).square().mean()
    misfit.backward()
    with torch.no_grad():
        for unknown in (log_beta, log_gamma, log_seed):
            if unknown.grad is not None:
                unknown -= 0.04 * unknown.grad
                unknown.grad = None
    print(f"{iteration} misfit {misfit.item():.4f} seed {log_seed.exp().item():.4f}")
