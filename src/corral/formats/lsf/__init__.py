"""IBM Spectrum LSF: scripts with #BSUB lines, and the arguments of bsub and bmod."""
