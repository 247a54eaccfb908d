"""LSF's commands, as translators onto the client. Each is installed under its own name, and starts in `main.py`."""
