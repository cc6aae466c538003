"""Offline stages. Only `encoders` and `train` need torch."""
