"""A bundle on disk and in memory: its encoder, its head and its predictions."""
