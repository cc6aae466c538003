"""Making and using model versions. Only `encoders`, which `train` calls, needs torch.

A refit is `fitting` (a candidate), `promotion` (a verdict) and `publishing` (a version), after
which `served` loads it. `train` builds an encoder first, and then takes the same steps.
"""
