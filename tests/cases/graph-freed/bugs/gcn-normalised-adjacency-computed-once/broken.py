import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(28)


def normalise(edge_logits, edges):
    weights = edge_logits.sigmoid() * edges + torch.eye(len(edges))
    scale = weights.sum(1).rsqrt()
    return scale[:, None] * weights * scale[None]


nodes = torch.randn(15, 7)
nodes -= nodes.mean(0)
labels = torch.randint(3, (15,))
edges = (torch.rand(15, 15) < 0.25).float().fill_diagonal_(0)
edge_logits = nn.Parameter(torch.zeros(15, 15))
conv1, conv2 = nn.Linear(7, 10), nn.Linear(10, 3)
optimizer = torch.optim.Adam([edge_logits, *conv1.parameters(), *conv2.parameters()], lr=0.01)
adjacency = normalise(edge_logits, edges)  # culprit

for epoch in range(5):
    optimizer.zero_grad()
    hidden = (adjacency @ conv1(nodes)).relu_()
    logits = adjacency @ conv2(hidden)
    loss = F.cross_entropy(logits[:10], labels[:10])
    loss.backward()  # culprit
    optimizer.step()
    accuracy = (logits.detach()[10:].argmax(1) == labels[10:]).float().mean()
    print(epoch, loss.item(), accuracy.item())
