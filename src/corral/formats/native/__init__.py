"""Corral's own job file."""
