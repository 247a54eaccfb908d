# DistributedDataParallel over two tasks. Needs torch. From this folder: corral run job.yaml
# With `--gpus 4`, each task starts four processes and they use NCCL.
name: pytorch-ddp
replicas: 2
time: 10m
run: torchrun train.py
