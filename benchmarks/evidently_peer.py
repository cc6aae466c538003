"""Evidently's embedding drift scores for the windows in a file. `drift.py` runs this."""

import json
import os
import sys

os.environ["DO_NOT_TRACK"] = "1"

import numpy as np
import pandas as pd
from evidently.legacy.metrics.data_drift.embedding_drift_methods import distance, mmd, model

METHODS = {"model": model(), "mmd": mmd(), "distance": distance()}


def main() -> None:
    arrays = dict(np.load(sys.argv[1]))
    frame = pd.DataFrame(arrays["vectors"]).rename(columns=str)
    scores = {
        name: [
            float(method(frame.iloc[window].copy(), frame.iloc[reference].copy())[0])
            for reference, window in zip(arrays["references"], arrays["windows"], strict=True)
        ]
        for name, method in METHODS.items()
    }
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
