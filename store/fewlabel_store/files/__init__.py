"""Users' files: `sources` reads them and `sinks` writes them."""
