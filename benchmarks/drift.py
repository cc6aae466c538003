"""False alarms, power and estimated accuracy, on Banking77 with classes withheld and on CIFAR-10
with blur and noise.

    python -m benchmarks.drift DATA WORK [--draws 8] [--evidently PYTHON] [--day]

The backbone's vectors are computed once and kept in WORK. Each draw trains its own adapter and
head, and is watched through several references. PYTHON is an interpreter that has Evidently.
"""

import argparse
import json
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import ks_2samp

from benchmarks.drift_day import replay_day
from benchmarks.drift_scenes import Scene, banking, cifar
from fewlabel_models.drift.reference import Reference, estimated_accuracy
from fewlabel_models.drift.statistics import drift_tests
from fewlabel_models.statistics.sample import Sample
from fewlabel_models.statistics.scores import score

WINDOW = 500
REFERENCES = 5
UNSHIFTED_WINDOWS, SHIFTED_WINDOWS = 40, 10
PEER_EVERY = 10
UNSHIFTED = "unshifted"


@dataclass(frozen=True)
class Watch:
    """One reference, the positions it was made from, and the ordinary traffic left over."""

    reference: Reference
    reserved: np.ndarray
    traffic: np.ndarray
    scores: np.ndarray

    @classmethod
    def drawn(cls, scene: Scene, random: np.random.Generator) -> "Watch":
        reserved, traffic = np.split(random.permutation(scene.ordinary), [scene.reserve_size])
        reference = scene.reference(reserved)
        scores = reference.scores(scene.classified(reference.territory), random)
        return cls(reference, reserved, traffic, scores)

    def fired(self, window: np.ndarray) -> dict[str, float]:
        spots = {self.reference.territory.key: self.reference.territory.spots}
        tests = drift_tests(self.scores[window], self.reference, spots)
        return {"any": any(t.fired for t in tests)} | {t.name: t.fired for t in tests}


def windows(
    scene: Scene, watch: Watch, random: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    for _ in range(UNSHIFTED_WINDOWS):
        yield UNSHIFTED, random.choice(watch.traffic, WINDOW, replace=False)
    for name, shifted in scene.shifted.items():
        for share in scene.shares:
            count = min(round(share * WINDOW), len(shifted))
            for _ in range(SHIFTED_WINDOWS):
                rest = random.choice(watch.traffic, (WINDOW - count) * (share < 1), replace=False)
                yield f"{name} {share:.0%}", np.r_[rest, random.choice(shifted, count, False)]


def measure(scenes: Iterator[Scene], work: Path, evidently: str | None) -> Watch:
    """Prints the figures. Returns the watch with the most false alarms."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    peers: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    random, worst = np.random.default_rng(0), []
    for scene in scenes:
        right = scene.probabilities.argmax(axis=1) == scene.labels
        asked = []
        for _ in range(REFERENCES):
            watch = Watch.drawn(scene, random)
            for at, (case, window) in enumerate(windows(scene, watch, random)):
                scores = watch.scores[window]
                figures = watch.fired(window) | {
                    "accuracy": right[window].mean(),
                    "mean confidence": scores["confidence"].mean(),
                    "estimate": estimated_accuracy(scores),
                }
                for name, value in figures.items():
                    found[case][name].append(float(value))
                ks = ks_2samp(watch.reference.confidences, scores["confidence"], method="asymp")
                peers["Kolmogorov-Smirnov"][case].append(ks.statistic)
                if at % PEER_EVERY == 0 and (case == UNSHIFTED or case.endswith(scene.compared)):
                    asked.append((case, watch.reserved, window))
            worst.append((sum(found[UNSHIFTED]["any"][-UNSHIFTED_WINDOWS:]), watch))
        print(f"{scene.name}: calibration error {calibration_error(scene):.3f}", flush=True)
        if evidently:
            for method, values in ask_evidently(evidently, work, scene, asked).items():
                for (case, *_), value in zip(asked, values, strict=True):
                    peers[f"Evidently {method}"][case].append(value)
    show(found, peers, draws=len(worst) // REFERENCES)
    return max(worst, key=lambda each: each[0])[1]


def calibration_error(scene: Scene) -> float:
    found, truth = scene.classified().part(scene.ordinary), scene.labels[scene.ordinary]
    names = list(map(str, range(scene.learned.head.class_count)))
    return score(Sample.of(truth.astype(str).tolist(), found, names), 0.95).calibration_error


def ask_evidently(python: str, work: Path, scene: Scene, asked: list) -> dict[str, list[float]]:
    _, references, currents = zip(*asked, strict=True)
    file = work / "evidently.npz"
    np.savez(file, vectors=scene.vectors, references=references, windows=currents)
    command = [python, str(Path(__file__).with_name("evidently_peer.py")), str(file)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def show(found: dict, peers: dict, draws: int) -> None:
    for case, figures in found.items():
        means = ", ".join(f"{name} {np.mean(values):.1%}" for name, values in figures.items())
        error = 100 * (np.array(figures["estimate"]) - figures["accuracy"])
        alarms = np.reshape(figures["any"], (draws, -1)).mean(axis=1)
        print(f"{case} ({len(error)} windows): {means}")
        print(f"  alarms by draw {alarms.round(3)}")
        print(f"  estimate's error by draw {error.reshape(draws, -1).mean(axis=1).round(1)}")
        print(f"  by window: mean {abs(error).mean():.1f}, 95% {np.quantile(abs(error), 0.95):.1f}")
    for method, cases in peers.items():
        limit = np.quantile(cases[UNSHIFTED], 0.99)  # Hindsight that our own tests do not get.
        rates = (f"{case} {np.mean(v > limit):.1%} of {len(v)}" for case, v in cases.items())
        print(f"{method}: {', '.join(rates)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--draws", type=int, default=8, help="CIFAR-10 gets half as many")
    parser.add_argument("--evidently", metavar="PYTHON")
    parser.add_argument("--day", action="store_true", help="Replay a day; needs promtool")
    options = parser.parse_args()
    data, work = options.data, options.work
    watch = measure((banking(data, work, s) for s in range(options.draws)), work, options.evidently)
    measure((cifar(data, work, s) for s in range(-(-options.draws // 2))), work, options.evidently)
    if options.day:
        replay_day(watch.scores[watch.traffic], watch.reference, work)


if __name__ == "__main__":
    main()
