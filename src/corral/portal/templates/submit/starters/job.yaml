name: hello
# image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
gpus: 0
cpus: 1
memory: 1Gi
time: 10m
run: |
  echo "Hello from job $CORRAL_JOB_ID on $CORRAL_NODE"
