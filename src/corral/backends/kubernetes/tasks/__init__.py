"""A task's life, from making its objects to removing them."""
