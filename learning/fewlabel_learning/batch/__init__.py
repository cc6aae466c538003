"""Whole files: predictions, embeddings and the export of a project's items."""
