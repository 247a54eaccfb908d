# Two workers train one network on handwritten digits. Needs scikit-learn. From this folder: corral run job.yaml
name: digits
replicas: 2
cpus: 0.5
time: 5m
env:
  OMP_NUM_THREADS: 1
run: python train.py
