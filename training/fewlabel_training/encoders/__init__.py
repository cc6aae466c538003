"""Building encoders. The only place that imports torch."""
