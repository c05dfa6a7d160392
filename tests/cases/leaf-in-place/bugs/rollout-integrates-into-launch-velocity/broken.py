from dataclasses import dataclass

import torch

GRAVITY = torch.tensor([0.0, -9.8])


@dataclass
class Shot:
    launch: torch.Tensor
    drag: float = 0.05

    def landing(self, steps=10, dt=0.05):
        position = torch.zeros(2)
        velocity = self.launch.to(torch.float32)
        for _ in range(steps):
            acceleration = GRAVITY - self.drag * velocity
            velocity += dt * acceleration  # culprit
            position += dt * velocity
        return position


torch.manual_seed(0)
shot = Shot(launch=torch.rand(2, requires_grad=True))
hoop = torch.tensor([2.0, 1.0])
optimizer = torch.optim.Rprop([shot.launch], lr=0.3)

for attempt in range(5):
    optimizer.zero_grad()
    miss = torch.dist(shot.landing(), hoop)
    miss.backward()
    optimizer.step()
    print(attempt, miss.item())
