"""A student's file."""

from dataclasses import fields
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from fewlabel_models.cascade.glance import GlanceStudent, glance_of
from fewlabel_models.cascade.tokens import TokenStudent
from fewlabel_models.runtime.encoder import Encoder

STUDENT_FILE = "student.npz"

Student = TokenStudent | GlanceStudent

_open: WeakValueDictionary[tuple[int, ...], Student] = WeakValueDictionary()


def write_student(student: Student, path: Path) -> None:
    names = (each.name for each in fields(student) if each.name != "glance")
    np.savez(path, **{name: getattr(student, name) for name in names})


def read_student(path: Path, encoder: Encoder, folder: Path) -> Student:
    """Of the `encoder` in `folder`. Versions link to one file, and so share one student."""
    facts = path.stat()
    identity = facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns
    if (student := _open.get(identity)) is None:
        with np.load(path) as arrays:
            if encoder.modality.reads_words:
                student = TokenStudent(**arrays)
            elif glance := glance_of(encoder, folder):
                student = GlanceStudent(glance, **arrays)
            else:
                raise ValueError("its encoder cannot read a smaller image")
    return _open.setdefault(identity, student)
