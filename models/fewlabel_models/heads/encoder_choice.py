from dataclasses import dataclass


@dataclass
class Contender:
    name: str
    pool: object
    evidence: object


def choose(contenders, incumbent, *, use_names):
    return 0, "."
