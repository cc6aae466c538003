"""Metrics, the window of recent predictions, and what they say about drift."""
