"""The entry point of a bento, which holds fewlabel's source and does not install it."""

import sys
import tomllib
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGES = ("learning", "models", "service", "store", "training")
sys.path[:0] = [str(ROOT / folder) for folder in PACKAGES]
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]

Fewlabel = import_module("fewlabel_service.service").Fewlabel
Fewlabel.image = import_module("bentoml.images").Image(lock_python_packages=False)
Fewlabel.image.python_packages(*DEPENDENCIES)
