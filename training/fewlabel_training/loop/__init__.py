"""The training loop, and the three runs that use it."""
