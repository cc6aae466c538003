"""Tables and the README's plot, from the results of `labels.py` and `label_peers.py`.

python -m benchmarks.label_table --work WORK --plot docs/labels.png
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.datasets import IMBALANCES
from benchmarks.labeled_sets import SETS
from benchmarks.labels import result_name

OURS = ("fewlabel", "labels alone")
TITLES = dict(zip(SETS, ("Banking77", "HWU64", "AG News", "CIFAR-10"), strict=True))

Curve = dict[int, np.ndarray]  # Labels spent, to a percentage for each seed.


def curves(work: Path, file: str, metric: str) -> dict[tuple[str, bool], Curve]:
    found: dict = defaultdict(lambda: defaultdict(list))
    for path in (work / "ours" / file, work / "peers" / file):
        for row in json.loads(path.read_text()) if path.exists() else []:
            if metric in row:
                key = row["method"], row.get("names", False)
                found[key][row.get("labels", 0)].append(100 * row[metric])
    return {key: {n: np.array(v) for n, v in sorted(c.items())} for key, c in found.items()}


def with_best_peers(found: dict[tuple[str, bool], Curve]) -> dict[tuple[str, bool], Curve]:
    """Adds, for each budget, whichever peer has the highest mean there."""
    best: dict[tuple[str, bool], Curve] = defaultdict(dict)
    for (method, names), curve in found.items():
        for labels, values in curve.items() if method not in OURS else []:
            held = best["best peer", names].setdefault(labels, values)
            best["best peer", names][labels] = max(held, values, key=np.mean)
    return found | best


def line(title: str, curve: Curve, budgets: list[int]) -> str:
    def cell(values: np.ndarray | None) -> str:
        if values is None:
            return ""
        return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")

    seeds = min(map(len, curve.values()))
    return f"| {title} | {' | '.join(cell(curve.get(n)) for n in budgets)} | {seeds} |"


def table(work: Path, name: str, kind: str | None, metric: str, methods: list[str] | None) -> str:
    found = with_best_peers(curves(work, result_name(name, kind), metric))
    if ("fewlabel", False) not in found or ("best peer", False) not in found:
        return ""
    budgets = list(found["best peer", False])
    title = ", ".join(filter(None, (TITLES[name], kind, metric)))
    rows = [f"| {title} | {' | '.join(map(str, budgets))} | Seeds |", "|---" * 6 + "|"]
    for (method, names), curve in found.items():
        if methods is None or method in methods:
            rows.append(line(method + " + names" * names, curve, budgets))
    return "\n".join(rows) + "\n"


def plot(work: Path, path: Path) -> None:
    figure = Figure(figsize=(11, 3.1), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(SETS)), SETS, strict=True):
        found = with_best_peers(curves(work, result_name(name, None), "accuracy"))
        budgets = list(found["best peer", False])
        for method, colour in (
            ("fewlabel", "#2456d6"),
            ("best peer", "#d9730d"),
            ("random", "grey"),
        ):
            for names in (False, True) if method != "random" else (False,):
                if curve := found.get((method, names)):
                    spent = [n for n in budgets if n in curve]
                    axes.errorbar(
                        spent,
                        [curve[n].mean() for n in spent],
                        [curve[n].std(ddof=min(1, len(curve[n]) - 1)) for n in spent],
                        color=colour,
                        fmt="o--" if names else "o-",
                        markersize=3,
                        label=method + " + class names" * names,
                    )
        axes.set(title=TITLES[name], xlabel="Labels", xscale="log")
        axes.set_xticks(budgets, list(map(str, budgets)))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.axes[0].set_ylabel("Test accuracy (%)")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=5,
        frameon=False,
    )
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, default=Path("benchmarks/work"))
    parser.add_argument("--methods", nargs="+", help="the rows to show; all by default")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    for kind in (None, *IMBALANCES):
        for name in SETS:
            for metric in ("accuracy", "macro_f1") if kind else ("accuracy",):
                print(table(options.work, name, kind, metric, options.methods))
    for name in SETS:
        found = curves(options.work, result_name(name, None), "precision_at_10")
        for (method, _), curve in found.items():
            print(line(f"{TITLES[name]}, precision at 10, {method}", curve, [0]))
    if options.plot:
        plot(options.work, options.plot)


if __name__ == "__main__":
    main()
