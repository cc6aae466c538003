"""The HTTP service: endpoints, label queue, refit loop and monitoring.

A request passes `gate` (access, load, size), then its `JsonRoute`, to a function in `routes`.
That asks the worker's `runtime` for the model, whose encoder runs in the `batcher`.

A label is only stored by its route, which raises the store's revision. The `keeper` sees that and
refits; every worker's `ServedModel` then notices the new version on its next request.
"""

import fewlabel_models  # noqa: F401  Turns telemetry off before BentoML is imported.
