"""Where tasks run. `protocol` is what the server asks of any backend."""
