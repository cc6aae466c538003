"""A served classifier from unlabeled data and a few labels."""
