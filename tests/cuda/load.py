"""Takes a share of the GPU's memory, and is `busy` or `idle` until the file `go` exists. Or it ends at `once`."""

import os
import sys
import time

import torch

share, manner = float(sys.argv[1]), sys.argv[2]
held = torch.zeros(int(share * torch.cuda.mem_get_info()[1]), dtype=torch.uint8, device="cuda")
square = torch.ones(4096, 4096, device="cuda")
print("ready", flush=True)
while manner != "once" and not os.path.exists("go"):
    if manner == "busy":
        for _ in range(20):
            square @ square
        torch.cuda.synchronize()
    else:
        time.sleep(0.1)
print("sum", int((square @ square)[0, 0]))
