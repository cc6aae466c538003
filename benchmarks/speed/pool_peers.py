"""Times scikit-activeml and scikit-learn on the `x` and `y` of an .npz file; prints the seconds.

    PYTHON benchmarks/speed/pool_peers.py FILE METHOD

`y` is -1 where unlabeled. Loading, and fitting the model that DropQuery is handed, are not counted.
"""

import sys
import time
from pathlib import Path

import numpy as np
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import DropQuery, MaxHerding, TypiClust
from sklearn.semi_supervised import SelfTrainingClassifier

sys.path.append(str(Path(__file__).parents[1]))
from label_peers import HERDING_SAMPLE, head

COUNT = 20


def main(path: str, method: str) -> None:
    x, y = (np.load(path)[name] for name in "xy")
    common = {"missing_label": -1, "random_state": 0}
    model = SklearnClassifier(head(), classes=np.unique(y[y >= 0]), **common).fit(x, y)
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(y < 0))[:HERDING_SAMPLE]
    few = np.r_[np.flatnonzero(y >= 0), drawn]
    herding = MaxHerding(metric_dict={"gamma": 1.0}, **common)
    work = {
        "TypiClust": lambda: TypiClust(**common).query(x, y, batch_size=COUNT),
        "DropQuery": lambda: DropQuery(**common).query(
            x, y, model, fit_clf=False, batch_size=COUNT
        ),
        # On the whole pool its square kernel matrix would take 40 GB or more.
        "MaxHerding on a sample": lambda: herding.query(x[few], y[few], batch_size=COUNT),
        "SelfTraining": lambda: SelfTrainingClassifier(head()).fit(x, y),
    }[method]
    started = time.perf_counter()
    work()
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
