"""A launch as Kubernetes objects. It has no I/O."""
