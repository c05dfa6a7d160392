import torch


def rotation(theta):
    c, s = theta.cos(), theta.sin()
    return torch.stack([c, -s, s, c], -1).reshape(-1, 2, 2)


def joint_positions(angles, bones, parents):
    local = rotation(angles)
    world = torch.zeros_like(local)
    world[0] = local[0]
    tips = [local[0] @ bones[0]]
    for j, parent in enumerate(parents[1:], start=1):
        world[j] = world[parent] @ local[j]  # culprit
        tips.append(tips[parent] + world[j] @ bones[j])
    return torch.stack(tips)
