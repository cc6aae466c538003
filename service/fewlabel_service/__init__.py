"""The HTTP service: endpoints, label queue, refit loop and monitoring."""
