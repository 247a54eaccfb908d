"""An ordinary DistributedDataParallel program that tells two spirals apart. Nothing in it knows of Corral."""

import os

import torch
import torch.distributed as dist
from torch import nn


def spirals(count, seed):
    generator = torch.Generator().manual_seed(seed)
    radius = 0.2 + torch.rand(count, generator=generator)
    labels = torch.randint(2, (count,), generator=generator)
    angle = 5 * radius + torch.pi * labels + 0.2 * torch.randn(count, generator=generator)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), labels


def main():
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
        dist.init_process_group("nccl", device_id=device)
    else:
        dist.init_process_group("gloo")
    rank, world_size = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
    model = nn.parallel.DistributedDataParallel(layers.to(device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    points, labels = (part.to(device) for part in spirals(512, seed=1 + rank))
    for step in range(101):
        loss = nn.functional.cross_entropy(model(points), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 20 == 0:
            print(f"step {step:3}  loss {loss.item():.4f}")

    points, labels = (part.to(device) for part in spirals(1000, seed=0))
    accuracy = (layers(points).argmax(dim=1) == labels).float().mean().item()
    norm = nn.utils.parameters_to_vector(layers.parameters()).norm().item()
    print(f"rank {rank} of {world_size}: accuracy {accuracy:.1%}, weight norm {norm:.6f}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
