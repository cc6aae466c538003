"""What a random sample of answers says about a model."""
