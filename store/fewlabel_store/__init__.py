"""A project's data: file readers, items, labels, vectors and model versions."""
