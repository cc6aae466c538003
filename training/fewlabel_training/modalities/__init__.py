"""How each kind of input is learned from, one per file, behind `training.Training`."""
