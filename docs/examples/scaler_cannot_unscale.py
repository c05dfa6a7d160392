import torch

model = torch.nn.Linear(4, 1).half()  # wrong
# right: model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu", init_scale=256.0)
with torch.autocast("cpu", dtype=torch.float16):
    loss = model(torch.randn(8, 4)).float().square().mean()
scaler.scale(loss).backward()
scaler.step(optimizer)
scaler.update()
