"""Claims, and the pods through which their files are reached."""
