"""Finding the classes in a pool."""
