"""What the server replies, the command line prints and the client returns. Light to import.

Fields that a newer server adds are ignored.
"""

from typing import Literal

from pydantic import BaseModel, Field

Interval = tuple[float, float]
Verdict = Literal["holds", "unproven", "broken"]


class Acceptance(BaseModel, frozen=True):
    accepted: int = Field(description="Items of the sample whose answer was accepted")
    precision: float | None = Field(description="The share of accepted answers that is right")
    precision_interval: Interval | None
    coverage: float | None = Field(description="Of a class's items, those accepted and right")
    coverage_interval: Interval | None


class ClassAcceptance(Acceptance, frozen=True):
    name: str


class Promise(BaseModel, frozen=True):
    target: float
    verdict: Verdict
    summary: str
    answers_needed: int | None = Field(description="About how many more would settle it")
    audited: int
    skipped: int = Field(description="Items of the sample that were skipped and have no answer")
    overall: Acceptance
    by_class: list[ClassAcceptance]
