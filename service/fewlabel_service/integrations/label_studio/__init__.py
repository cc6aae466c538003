"""Label Studio's ML-backend protocol: predictions out, annotations in."""
