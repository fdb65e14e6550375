"""A job with a DataLoader, evaluation epochs and checkpoints, which reports on itself.

Usage: training_job.py DEVICE SECONDS [KEEP_ONE_IN]. It stops early once a report has a problem.
"""

import sys
import time

import harness
import torch

import pinledger

device, seconds, keep_one_in = sys.argv[1], float(sys.argv[2]), int([*sys.argv, 0][3])
if device == "cpu":
    import simulated_torch

    simulated_torch.simulate_cuda()
    simulated_torch.let_loaders_pin()
pinledger.torch.install()

model = torch.nn.Linear(1024, 1).to(device)
optimizer = torch.optim.Adam(model.parameters())
data = torch.utils.data.TensorDataset(torch.randn(3200, 1024), torch.randn(3200, 1))
training = torch.utils.data.DataLoader(data, 32, num_workers=1, pin_memory=True)  # the loader
validation = torch.utils.data.DataLoader(data, 128, pin_memory=True)
kept = []


def train():
    for step, batch in enumerate(training):  # the loop
        inputs, targets = (part.to(device, non_blocking=True) for part in batch)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        if keep_one_in and step % keep_one_in == 0:
            kept.append(batch)
        time.sleep(0.005)


@torch.no_grad()
def evaluate():
    outputs = []
    for inputs, _ in validation:
        outputs.append(model(inputs.to(device, non_blocking=True)).cpu().pin_memory())
        time.sleep(0.02)
    return torch.cat(outputs).mean()


end = time.monotonic() + seconds
while time.monotonic() < end:
    train()
    evaluate()
    checkpoint = {name: tensor.cpu().pin_memory() for name, tensor in model.state_dict().items()}
    if "PROBLEM" in (report := harness.own_report()):
        break
print(report)
kept.clear()
time.sleep(1.5)  # as a large job takes a while to end, so that the pool sees the blocks go
