"""Fits a line as Horovod trains: each rank has its own data, and an allreduce averages the gradients."""

import os
import random

from mpi4py import MPI

world = MPI.COMM_WORLD
generator = random.Random(world.rank)
points = [(x, 3 * x + 1 + generator.gauss(0, 0.01)) for x in (generator.uniform(-1, 1) for _ in range(200))]

slope, offset = world.bcast((generator.random(), generator.random()))
for _ in range(40):
    errors = [(slope * x + offset - y, x) for x, y in points]
    slope -= world.allreduce(sum(error * x for error, x in errors) / len(points)) / world.size
    offset -= world.allreduce(sum(error for error, _ in errors) / len(points)) / world.size

hosts = world.gather(os.environ["CORRAL_NODE"])
if world.rank == 0:
    print(f"{world.size} ranks on {' '.join(hosts)}: y = {slope:.2f}x + {offset:.2f}")
