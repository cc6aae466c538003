"""The kinds of input, and how each becomes the tensor that an encoder reads."""
