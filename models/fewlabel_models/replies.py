"""What the server replies, the command line prints and the client returns. Light to import.

Fields that a newer server adds are ignored.
"""

from operator import not_
from typing import Any, Literal

from pydantic import BaseModel, Field

from fewlabel_models.answers import FIRST_TASK, Label, TaskKind
from fewlabel_models.modalities.inputs import Kind

MOST_EXPLAINED = 8
"""Predictions with reasons in one request."""

Interval = tuple[float, float]
Purpose = Literal["train", "audit", "review"]
QueueState = Literal["ready", "all_leased", "finished"]
TopicsOf = Literal["pool", "none", "traffic"]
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


class ServedModel(BaseModel, frozen=True):
    kind: Kind
    classes: list[str]
    model_version: str
    encoder_version: str
    dimensions: int
    max_inputs: int
    max_body_bytes: int
    task_kind: TaskKind = "class"
    tasks: list[str] = Field([FIRST_TASK], description="Every task that is served")
    searches_words: bool = Field(False, description="Whether `/search` takes `texts`")


class EncoderChoice(BaseModel, frozen=True):
    """Which of the `candidates` the head reads, and why."""

    backbone: str
    candidates: list[str]
    reason: str


class Status(BaseModel, frozen=True):
    """Each count of labels includes the answers "none of these"."""

    kind: Kind | None
    classes: list[str]
    model_version: str | None
    task: str = FIRST_TASK
    task_kind: TaskKind = "class"
    items: int = 0
    labeled: int = 0
    training_labels: int = 0
    validation_labels: int = 0
    test_labels: int = 0
    machine_labels: int = Field(0, description="They are in none of the other counts")
    classes_locked: bool = False
    none_of_these: int = 0
    disputed: int = 0
    reserved: int = 0
    pretrain_only: int = 0
    refit_pending: bool = False
    rollback_held: bool = False
    turned_down: str | None = Field(None, description="Why the latest refit is not served")
    promise: Promise | None = None
    encoder: EncoderChoice | None = None


class ItemView(BaseModel, frozen=True):
    """A text has `text`. An image has `url`, on the server."""

    id: str
    text: str | None = None
    url: str | None = None
    metadata: dict[str, Any]


class Hit(ItemView, frozen=True):
    score: float | None = Field(description="Null in a listing by filter alone")
    answered: bool
    label: Label = Field(description='From a person. Null if answered "none of these"')


class Suggestion(BaseModel, frozen=True):
    label: str
    confidence: float


class Offer(ItemView, frozen=True):
    purpose: Purpose
    reason: str
    suggestions: list[Suggestion]
    none: float | None = Field(None, description="The probability that no class fits")
    labels: list[str] | None = Field(None, description="The tags that the model would give")


class Offers(BaseModel, frozen=True):
    """With no `items`, `state` tells "others hold the rest" from "nothing is left"."""

    items: list[Offer]
    state: QueueState
    model_version: str


class Dispute(ItemView, frozen=True):
    label: Label = Field(description="The opinion that counts: a blind one, else the latest")
    opinions: dict[str, Label] = Field(description='By annotator; null is "none of these"')


class LikelyMistake(ItemView, frozen=True):
    label: str
    annotator: str
    suggestion: Suggestion = Field(description="From a head fitted without this label")


class NullableSuggestion(BaseModel, frozen=True):
    label: Label
    confidence: float


class NoneMistake(ItemView, frozen=True):
    """A likely mistake in which the label or the suggestion is null, or a list of tags."""

    label: Label
    annotator: str
    suggestion: NullableSuggestion


class Review(BaseModel, frozen=True):
    disputes: list[Dispute]
    mistakes: list[LikelyMistake]
    none_mistakes: list[NoneMistake]
    seen: str = Field("", description="Send it with the settlements, so that none undoes a newer")


class DriftTest(BaseModel, frozen=True):
    name: str
    value: float
    limit: float
    fired: bool


class Drift(BaseModel, frozen=True):
    """`window` is how many predictions were judged, of the `window_size` that can be."""

    state: Literal["not_enough_data", "steady", "drifting"]
    window: int
    window_size: int
    estimated_accuracy: float | None = None
    tests: list[DriftTest] = []


class Outranked(BaseModel, frozen=True):
    """An item whose `label` is still another's. What was sent was a repeat, unless `stored`."""

    id: str
    label: Label
    stored: bool


class Recorded(BaseModel, frozen=True):
    stored: int = 0
    unchanged: int = 0
    disputed: int = 0
    outranked: list[Outranked] = Field([], exclude_if=not_)


class Added(BaseModel, frozen=True):
    ids: list[str] = []
    added: int = 0
    duplicates: int = 0
    updated: int = Field(0, exclude_if=not_, description="Duplicates whose metadata changed")
    conflicts: list[str] = Field([], description="Labels that differ from one already stored")


class Outcome(BaseModel, frozen=True):
    """`model_version` is the version being served; `promoted` is about the latest candidate."""

    model_version: str
    promoted: bool
    reason: str


class TaskSummary(BaseModel, frozen=True):
    name: str
    kind: TaskKind
    target_precision: float


class ClassSummary(BaseModel, frozen=True):
    name: str
    description: str | None
    labeled: int


class Agreement(BaseModel, frozen=True):
    """How often a machine gave a person's answer, on the items that both labeled."""

    items: int
    share: float
    interval: Interval


class SourceClass(BaseModel, frozen=True):
    name: str | None
    precision: float = Field(description="An estimate of how often it is right in saying this")


class MachineSource(BaseModel, frozen=True):
    name: str
    labels: int
    used: int = Field(description="Labels that the served head learned from")
    checked: Agreement | None = Field(description="On training items, which are no fair sample")
    audited: Agreement | None = Field(description="On validation items")
    by_class: list[SourceClass]


class Topic(BaseModel, frozen=True):
    id: str = Field(description="Give it as a new class's `topic`")
    name: str
    size: int
    words: list[str]
    examples: list[ItemView]
    members: list[str] = Field(description="Their ids, the most typical first")


class Topics(BaseModel, frozen=True):
    items: int = Field(description="How many were grouped. A large pool is sampled")
    topics: list[Topic]


class Import(BaseModel, frozen=True):
    """What is left of one `add`."""

    id: int
    name: str
    created_at: str
    items: int
    labels: int


class FeedbackTaken(BaseModel, frozen=True):
    id: str
    stored: bool = Field(description="False for a repeat")
    trains: bool = Field(description="False on an item that is reserved for measuring")


class Version(BaseModel, frozen=True):
    version: str
    served: bool
    trigger: str
    created_at: str
    encoder_version: str
    classes: int
    training_labels: int
    validation_labels: int
    validation_accuracy: float | None


class Shadow(BaseModel, frozen=True):
    """A version that also answers `share` of the traffic, unseen, and how often it differed."""

    version: str
    share: float
    compared: int = 0
    differed: int = 0


class Versions(BaseModel, frozen=True):
    model_version: str | None
    held: bool
    reason: str
    shadow: Shadow | None
    versions: list[Version]


class Difference(BaseModel, frozen=True):
    """Each version's accuracy on the same audit items, and what the second gains."""

    items: int
    first: float
    second: float
    gain: float
    interval: Interval


class ClassDifference(Difference, frozen=True):
    name: str | None


class Change(ItemView, frozen=True):
    row: int
    first: Label
    second: Label


class Comparison(BaseModel, frozen=True):
    first: str
    second: str
    summary: str
    audit: Difference | None
    by_class: list[ClassDifference] = Field(description="On the items that people put there")
    pool_items: int
    changed: float = Field(description="The share of those whose answer differs")
    changed_interval: Interval
    examples: list[Change]


class Neighbour(ItemView, frozen=True):
    label: Label
    score: float


class Word(BaseModel, frozen=True):
    word: str
    weight: float = Field(description="The log-odds that the answer loses without it")


class Reasons(BaseModel, frozen=True):
    nearest: list[Neighbour] = Field([], description="Training items that people labeled")
    words: list[Word] = []
