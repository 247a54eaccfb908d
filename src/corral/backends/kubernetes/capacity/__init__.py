"""What the cluster has room for."""
