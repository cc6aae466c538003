"""Each encoder's vectors on disk, and searching them."""
