"""The use cases, and the one control loop that carries them out."""
