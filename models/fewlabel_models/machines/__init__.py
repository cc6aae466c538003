"""Learning from machines' labels, as far as people's answers bear them out."""
