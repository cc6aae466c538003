"""The words that a text encoder's makers put in front of every text."""

import re
from pathlib import Path

from fewlabel_training.backbones.hub import read_settings

# These families give their prompt for classification in the model card alone. E5's instruction-
# tuned members take another for each task.
_IN_THE_CARD = {
    r"\be5[-_](small|base|large)(?!.*instruct)": "query: ",
    r"\b(nomic-embed-text|modernbert-embed)": "classification: ",
}


def prompt_of(root: Path) -> str:
    """The declared default, else the one declared for classification, else the family's."""
    settings = read_settings(root / "config_sentence_transformers.json")
    prompts = {name.lower(): text for name, text in (settings.get("prompts") or {}).items()}
    if (name := (settings.get("default_prompt_name") or "classification").lower()) in prompts:
        return prompts[name] or ""
    if prompts.get("query") == "query: ":  # A relative of E5.
        return "query: "
    names = "\n".join(_names(root)).lower()
    return next((text for family, text in _IN_THE_CARD.items() if re.search(family, names)), "")


def _names(root: Path) -> list[str]:
    """What the folder, the config and the card call the model. A copy may have been renamed."""
    root, card = root.resolve(), root / "README.md"
    folder = root.parents[1] if root.parent.name == "snapshots" else root  # The Hub's cache.
    text = card.read_text("utf-8", "replace") if card.is_file() else ""
    return [
        folder.name,
        Path(read_settings(root / "config.json").get("_name_or_path", "")).name,
        *re.findall(r"^model-index:\s+- name: (.+)", text, re.MULTILINE),
    ]
