apiVersion: v2
name: corral
description: Run AI training jobs on shared GPUs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
