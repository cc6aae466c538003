"""BERTopic's groups on vectors that are made already. It runs in an environment of its own.

    python benchmarks/bertopic_peer.py TEXTS.json VECTORS.npy

Prints each run's groups and seconds as a line of JSON. An outlier's group is -1.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from bertopic import BERTopic

texts, vectors = json.loads(Path(sys.argv[1]).read_text()), np.load(sys.argv[2])
for _ in range(2):  # The first run also compiles UMAP.
    started, model = time.perf_counter(), BERTopic()
    found, _ = model.fit_transform(texts, vectors)
    seconds = time.perf_counter() - started
    placed = model.reduce_outliers(texts, found, strategy="c-tf-idf") if -1 in found else found
    groups = {"groups": list(map(int, found)), "placed": list(map(int, placed))}
    print(json.dumps(groups | {"seconds": seconds}))
