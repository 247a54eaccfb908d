"""Corral runs AI training jobs on shared GPUs. Programs talk to it through `Client`."""

__version__ = "0.1.0"
