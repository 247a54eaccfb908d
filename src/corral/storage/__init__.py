"""Files that the server keeps for jobs."""
