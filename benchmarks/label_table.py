"""Tables and the README's plot, from the results of `labels.py`, `tags.py` and their peers.

python -m benchmarks.label_table --work WORK --plot docs/labels.png
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.datasets import IMBALANCES
from benchmarks.labeled_sets import SETS, TAGGED
from benchmarks.labels import result_name

TITLES = dict(
    zip(
        (*SETS, *TAGGED),
        (
            *("Banking77", "HWU64", "AG News", "CIFAR-10"),
            *("SST-2", "Tweet sentiment", "TREC", "TrashNet"),
            *("Tweet emotion", "Long reviews", "Chinese headlines", "Steel defects"),
            *("NLU++ banking", "GoEmotions"),
        ),
        strict=True,
    )
)
OURS = "fewlabel"

Curve = dict[int, np.ndarray]  # Labels spent, to a percentage for each seed.
Curves = dict[tuple[str, bool], Curve]  # By method, and by whether it had the class names.


def headline(name: str) -> str:
    """The score by which a set is usually reported."""
    return "micro_f1" if name in TAGGED else "macro_f1" if name == "tweet-sentiment" else "accuracy"


def curves(work: Path, file: str, metric: str) -> Curves:
    """A peer gets its best backbone at each budget, and "best peer" is the best of them all."""
    runs = defaultdict(list)
    for path in work.glob(f"*/{file}"):
        for row in json.loads(path.read_text()):
            if metric in row:
                backbone = None if row["method"] == OURS else row.get("backbone")
                key = row["method"], row.get("names", False), row.get("labels", 0), backbone
                runs[key].append(100 * row[metric])
    found: Curves = defaultdict(dict)
    for (method, names, labels, _), values in runs.items():
        for title in (method,) if method == OURS else (method, "best peer"):
            held = found[title, names].get(labels, np.zeros(1))
            found[title, names][labels] = max(held, np.array(values), key=np.mean)
    return {key: dict(sorted(curve.items())) for key, curve in sorted(found.items())}


def line(title: str, curve: Curve, budgets: list[int]) -> str:
    def cell(values: np.ndarray | None) -> str:
        if values is None:
            return ""
        return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")

    seeds = min(map(len, curve.values()))
    return f"| {title} | {' | '.join(cell(curve.get(n)) for n in budgets)} | {seeds} |"


def table(work: Path, name: str, kind: str | None, metric: str, methods: list[str] | None) -> str:
    if not (found := curves(work, result_name(name, kind), metric)):
        return ""
    budgets = sorted({labels for curve in found.values() for labels in curve})
    title = ", ".join(filter(None, (TITLES[name], kind, metric)))
    rows = [f"| {title} | {' | '.join(map(str, budgets))} | Seeds |"]
    rows.append("|---" * (len(budgets) + 2) + "|")
    for (method, names), curve in found.items():
        if methods is None or method in methods:
            rows.append(line(method + " + names" * names, curve, budgets))
    return "\n".join(rows) + "\n\n"


def plot(work: Path, path: Path) -> None:
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    for axes, name in zip(figure.subplots(3, 4).flat, SETS, strict=True):
        found = curves(work, result_name(name, None), headline(name))
        budgets = list(found[OURS, False])
        for method, colour in ((OURS, "#2456d6"), ("best peer", "#d9730d"), ("random", "grey")):
            for names in (False, True) if method != "random" else (False,):
                curve = found.get((method, names), {})
                axes.errorbar(
                    spent := [n for n in budgets if n in curve],
                    [curve[n].mean() for n in spent],
                    [curve[n].std(ddof=min(1, len(curve[n]) - 1)) for n in spent],
                    color=colour,
                    fmt="o--" if names else "o-",
                    markersize=3,
                    label=method + " + class names" * names,
                )
        axes.set(title=TITLES[name] + " (macro-F1)" * (headline(name) != "accuracy"), xscale="log")
        axes.set_xticks(budgets, list(map(str, budgets)))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.supylabel("Test accuracy (%)")
    for axes in figure.axes[-4:]:
        axes.set_xlabel("Labels")
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, default=Path("benchmarks/work"))
    parser.add_argument("--methods", nargs="+", help="the rows to show; all by default")
    parser.add_argument("--metric", help="such as macro_f1; each set's usual one by default")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    for kind in (None, *IMBALANCES):
        for name in TITLES:
            metric = options.metric or ("macro_f1" if kind else headline(name))
            print(table(options.work, name, kind, metric, options.methods), end="")
    for name in SETS:
        found = curves(options.work, result_name(name, None), "precision_at_10")
        for method in ("search: backbone", "search: fewlabel") if found else ():
            print(line(f"{TITLES[name]}, precision at 10, {method}", found[method, False], [0]))
    if options.plot:
        plot(options.work, options.plot)


if __name__ == "__main__":
    main()
