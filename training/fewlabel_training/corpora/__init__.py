"""The inputs that may shape an encoder's weights."""
