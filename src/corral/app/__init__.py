"""Puts a server together: what `corral serve` and the automatic start run."""
