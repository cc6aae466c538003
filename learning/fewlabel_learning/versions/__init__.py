"""Model versions: judging a candidate, storing it and serving it."""
