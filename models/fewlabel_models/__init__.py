"""Arrays in, arrays out: preprocessing, the bundle, the head, acquisition and drift."""

import os

# These libraries report usage unless told otherwise before they are imported. Every other
# package imports this one first. BentoML honours only the word "true".
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["BENTOML_DO_NOT_TRACK"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
