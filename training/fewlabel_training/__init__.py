"""Offline work that makes an encoder. The only package that imports torch."""
