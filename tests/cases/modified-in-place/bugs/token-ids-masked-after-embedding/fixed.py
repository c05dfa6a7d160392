import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(31)


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(29, 8)
        self.mix = nn.GRU(8, 8, batch_first=True)
        self.head = nn.Linear(8, 29)

    def forward(self, tokens):
        return self.head(self.mix(self.embed(tokens))[0])


def answer_loss(logits, tokens, prompt_length):
    labels = tokens.clone()[:, 1:]
    labels[:, :prompt_length] = -100
    return F.cross_entropy(logits[:, :-1].transpose(1, 2), labels)


lm = LanguageModel()
optimizer = torch.optim.AdamW(lm.parameters(), lr=3e-3)
for step in range(3):
    tokens = torch.randint(1, 29, (3, 10))
    tokens[:, 0] = 0
    loss = answer_loss(lm(tokens), tokens, 4)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
