"""The networks that are trained on the pool."""
