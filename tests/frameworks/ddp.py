"""Two forked ranks train one model for three steps, on batches of 4 and 5 rows from forked loader workers."""

import json
import sys
from pathlib import Path

import torch
from torch import distributed, nn

import greenflow_hook


def train(rank, folder):
    torch.manual_seed(rank)
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(6, 10), nn.ReLU(), nn.Linear(10, 3)))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in torch.utils.data.DataLoader(torch.randn(3 * (4 + rank), 6), batch_size=4 + rank, num_workers=1):
        optimiser.zero_grad()
        model(batch).square().mean().backward()
        optimiser.step()
    weights = [parameter.tolist() for parameter in model.parameters()]
    Path(folder, f"{rank}.json").write_text(json.dumps({"matrix": greenflow_hook.totals().matrix, "weights": weights}))
    distributed.destroy_process_group()


if __name__ == "__main__":
    torch.set_num_threads(1)
    if sys.argv[2] == "hooked":
        greenflow_hook.start()
    torch.multiprocessing.start_processes(train, [sys.argv[1]], nprocs=2, start_method="fork")
