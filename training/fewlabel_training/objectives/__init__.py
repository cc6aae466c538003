"""Ways to learn an encoder without labels, one per file, behind `base.Objective`."""
