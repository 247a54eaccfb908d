"""From a pod's output to its task's log."""
