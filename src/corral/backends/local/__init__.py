"""The local backend: real processes on this machine, each under a supervisor that outlives the server."""
