"""Getting into a pod: programs, terminals, ports and code."""
