"""From the inputs of many requests to runs of the encoder."""
