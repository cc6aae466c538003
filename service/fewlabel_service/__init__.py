"""The HTTP service: endpoints, label queue, refit loop and monitoring."""

import fewlabel_models  # noqa: F401  Turns telemetry off before BentoML is imported.
