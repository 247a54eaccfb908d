"""From the facts of an exit to its cause and advice."""
