"""A day of unshifted traffic at 100 predictions a second, put to the shipped alert rules."""

import json
import subprocess
from pathlib import Path

import numpy as np

from fewlabel_models.drift.reference import Reference, estimated_accuracy
from fewlabel_models.drift.statistics import drift_tests

RULES = Path(__file__).resolve().parents[1] / "deploy/prometheus/alerts.yml"
SCRAPE_SECONDS = 15
RATE = 100
WINDOW = 500


def replay_day(scores: np.ndarray, reference: Reference, work: Path) -> None:
    """Each scrape sees a fresh window, drawn from `scores` with replacement."""
    random, scrapes = np.random.default_rng(0), 86_400 // SCRAPE_SECONDS
    spots = {reference.territory.key: reference.territory.spots}
    detected, estimates = [], []
    for _ in range(scrapes):
        window = random.choice(scores, WINDOW)
        detected.append(int(any(test.fired for test in drift_tests(window, reference, spots))))
        estimates.append(estimated_accuracy(window))
    series = {
        "drift_detected": detected,
        "estimated_accuracy": estimates,
        "reference_accuracy": [reference.accuracy] * scrapes,
        "window_ready": [1] * scrapes,
        "prediction_confidence_count": np.arange(scrapes) * RATE * SCRAPE_SECONDS,
    }
    silence = {"expr": 'count_over_time(ALERTS{alertstate="firing"}[1d])', "eval_time": "1d"}
    test = {
        "interval": f"{SCRAPE_SECONDS}s",
        "input_series": [
            {"series": f"fewlabel_{name}", "values": " ".join(map(str, values))}
            for name, values in series.items()
        ],
        "promql_expr_test": [silence | {"exp_samples": []}],
    }
    plan = {"rule_files": [str(RULES)], "evaluation_interval": test["interval"], "tests": [test]}
    (work / "day.yml").write_text(json.dumps(plan))
    print(f"A day: {sum(detected)} of {scrapes} scrapes saw a test fire.", flush=True)
    if subprocess.run(["promtool", "test", "rules", work / "day.yml"]).returncode == 0:
        print("No alert fired.")
