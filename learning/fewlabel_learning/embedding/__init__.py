"""Passing a project's items, or a file's, through an encoder."""
