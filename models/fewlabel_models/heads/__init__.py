"""From vectors and a few answers to a calibrated classifier."""
