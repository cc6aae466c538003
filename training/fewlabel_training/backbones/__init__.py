"""Pretrained encoders: choosing, fetching and loading them."""
