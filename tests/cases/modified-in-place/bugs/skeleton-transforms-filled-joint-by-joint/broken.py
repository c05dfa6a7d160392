import torch

from kinematics import joint_positions

torch.manual_seed(0)
PARENTS = [-1, 0, 1, 1, 3]
bones = torch.rand(len(PARENTS), 2)


def fit_pose(markers, iterations=5):
    angles = torch.zeros(len(PARENTS), requires_grad=True)
    solver = torch.optim.Adam([angles], lr=0.1)
    errors = []
    for _ in range(iterations):
        solver.zero_grad()
        residual = joint_positions(angles, bones, PARENTS) - markers
        energy = residual.square().sum()
        energy += 1e-2 * angles.square().sum()
        energy.backward()
        solver.step()
        with torch.no_grad():
            angles.clamp_(-1.5, 1.5)
        errors.append(float(energy.detach()))
    return angles.detach(), errors


markers = joint_positions(torch.rand(len(PARENTS)), bones, PARENTS)
pose, errors = fit_pose(markers)
print(pose, errors)
