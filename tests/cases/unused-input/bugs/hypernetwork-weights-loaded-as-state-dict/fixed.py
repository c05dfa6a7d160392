import torch
from torch import nn

torch.manual_seed(0)
client = nn.Linear(4, 2)
hyper = nn.Linear(3, 10)
descriptors = torch.randn(3, 3)
optimizer = torch.optim.SGD(hyper.parameters(), lr=0.05)


def weights_for(client_id):
    flat = hyper(descriptors[client_id])
    return {"weight": flat[:8].view(2, 4), "bias": flat[8:]}


def local_loss(generated):
    x, y = torch.randn(8, 4), torch.randint(2, (8,))
    logits = torch.func.functional_call(client, generated, (x,))
    return nn.functional.cross_entropy(logits, y)


for round_ in range(4):
    loss = local_loss(weights_for(round_ % 3))
    grads = torch.autograd.grad(loss, list(hyper.parameters()))
    for p, g in zip(hyper.parameters(), grads):
        p.grad = g.clamp(-1, 1)
    optimizer.step()
    optimizer.zero_grad()
    print("round", round_, loss.item())
