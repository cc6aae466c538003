"""SetFit on a partly labeled CSV. Run it in an environment of its own (`pip install setfit`).

    python benchmarks/setfit_peer.py TRAIN.csv TEST.csv

Prints its accuracy and the seconds spent loading and training, as JSON.
"""

import csv
import json
import sys
import tempfile
import time
from pathlib import Path

sys.path.pop(0)  # SetFit needs Hugging Face's `datasets`, not the module beside this file.


def labeled(path: str) -> dict[str, list[str]]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"]]
    return {column: [row[column] for row in rows] for column in ("text", "label")}


def main(train: str, test: str) -> None:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    started = time.monotonic()
    model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    with tempfile.TemporaryDirectory() as scratch:
        settings = TrainingArguments(
            output_dir=scratch, num_iterations=5, save_strategy="no", report_to="none", seed=0
        )
        Trainer(model=model, args=settings, train_dataset=Dataset.from_dict(labeled(train))).train()
    seconds = time.monotonic() - started
    held_out = labeled(test)
    right = [
        a == b for a, b in zip(model.predict(held_out["text"]), held_out["label"], strict=True)
    ]
    print(json.dumps({"accuracy": sum(right) / len(right), "seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
