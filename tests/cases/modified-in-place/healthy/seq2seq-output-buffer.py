import random
import torch
import torch.nn as nn

class Seq2Seq(nn.Module):
    def __init__(self, v=12, d=16):
        super().__init__()
        self.v = v
        self.emb = nn.Embedding(v, d, padding_idx=0)
        self.enc, self.dec, self.fc = nn.LSTM(d, d), nn.LSTM(d, d), nn.Linear(d, v)
    def forward(self, src, trg, ratio):
        outputs = torch.zeros(len(trg), trg.shape[1], self.v)
        _, state = self.enc(self.emb(src))
        token = trg[0]
        for t in range(1, len(trg)):
            o, state = self.dec(self.emb(token)[None], state)
            pred = self.fc(o[0])
            outputs[t] = pred
            token = trg[t] if random.random() < ratio else pred.argmax(1)
        return outputs

def pair(n):
    src = torch.randint(2, 12, (5, n))
    trg = torch.cat([torch.ones(1, n, dtype=torch.long), src])
    trg[-1, 1::2] = 0
    return src, trg

random.seed(25); torch.manual_seed(25)
m = Seq2Seq()
opt, crit = torch.optim.Adam(m.parameters(), .01), nn.CrossEntropyLoss(ignore_index=0)
vs, vt = pair(8)
for epoch in range(4):
    m.train()
    for n in (8, 8, 8, 1):
        s, t = pair(n)
        opt.zero_grad()
        crit(m(s, t, .9 ** epoch)[1:].flatten(0, 1), t[1:].flatten()).backward()
        nn.utils.clip_grad_norm_(m.parameters(), 1)
        opt.step()
    m.eval()
    with torch.no_grad():
        print(epoch, crit(m(vs, vt, 0)[1:].flatten(0, 1), vt[1:].flatten()).item())
