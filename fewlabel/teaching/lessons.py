"""`fewlabel teach`: ask about the items most worth it, keep each reply, and refit on the way."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from fewlabel.teaching.prompts import Message, Question, tokens_in
from fewlabel_learning.queue.offers import worth_teaching
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_models.errors import Conflict, FewlabelError, InvalidInput, Unavailable
from fewlabel_models.geometry.neighbours import nearest
from fewlabel_models.progress import SILENT, Progress
from fewlabel_store.items import catalog
from fewlabel_store.labels import machines
from fewlabel_store.labels.snapshot import snapshot

if TYPE_CHECKING:
    from fewlabel.teaching.chat import Chat

_ROUNDS, _SMALLEST_ROUND, _LARGEST_ROUND = 6, 25, 1000
_TEXT_EXAMPLES, _IMAGE_EXAMPLES = 8, 3
_FAILURES_IN_A_ROW = 5
_REHEARSED = 50


@dataclass(frozen=True)
class Rehearsal:
    requests: int
    tokens: int
    prompt: list[Message]


@dataclass
class Taught:
    """`asked` = `labeled` + `unusable` + `failed`. A later run asks about the failed again."""

    earlier: int
    asked: int = 0
    labeled: int = 0
    unusable: int = 0
    failed: int = 0
    tokens: int = 0
    model_version: str = ""


def rehearse(served: ServedModel, source: str, budget: int) -> Rehearsal:
    model, asked = served.current(), machines.asked(served.task, source)
    question = _question(model)
    left = np.setdiff1d(question.known.sample, [*asked, *question.known.training.rows])
    requests = min(len(left), max(0, budget - len(asked)))
    rows = worth_teaching(model, min(requests, _REHEARSED), source, asked)
    prompts = [messages for _, messages in _prompts(model, question, rows)]
    first = [
        each if isinstance(each["content"], str) else each | {"content": "(an image)"}
        for messages in prompts[:1]
        for each in messages
    ]
    tokens = requests * sum(map(tokens_in, prompts)) // max(1, len(prompts))
    return Rehearsal(requests, tokens, first)


def teach(
    served: ServedModel,
    chat: "Chat",
    source: str,
    budget: int,
    concurrency: int,
    progress: Progress = SILENT,
) -> Taught:
    """`budget` counts the items that `source` was ever asked about, so a rerun resumes."""
    with served.project.lock("teach", wait=False):
        asked = set(machines.asked(served.task, source))
        size = int(np.clip(budget // _ROUNDS, _SMALLEST_ROUND, _LARGEST_ROUND))
        with progress.stage("Asking the teacher", max(0, budget - len(asked))) as advance:
            run = _Run(served, chat, source, Taught(len(asked)), advance)
            while True:
                run.taught.model_version = refit(served).model_version
                model, count = served.current(), min(size, budget - len(asked))
                question = _question(model)
                if count <= 0 or not (rows := worth_teaching(model, count, source, asked)):
                    break
                asked.update(rows)
                run.ask(question, list(_prompts(model, question, rows)), concurrency)
    if run.last_error and run.taught.failed == run.taught.asked:
        raise run.last_error
    if run.last_error:
        progress.note(f"{run.last_error} Run this again to retry those that failed.")
    return run.taught


class _Run:
    """Each reply is stored by the thread that got it, so an interruption loses none."""

    def __init__(
        self,
        served: ServedModel,
        chat: "Chat",
        source: str,
        taught: Taught,
        advance: Callable[[float], None],
    ) -> None:
        self.task, self.chat, self.source, self.taught = served.task, chat, source, taught
        self.last_error: FewlabelError | None = None
        self._advance, self._counting, self._in_a_row, self._stopped = advance, Lock(), 0, False

    def ask(
        self, question: Question, prompts: list[tuple[int, list[Message]]], at_once: int
    ) -> None:
        with ThreadPoolExecutor(at_once) as threads:
            try:
                list(threads.map(lambda each: self._ask_one(question, *each), prompts))
            except BaseException:
                self._stopped = True
                raise

    def _ask_one(self, question: Question, row: int, messages: list[Message]) -> None:
        if self._stopped:
            return
        try:
            reply = self.chat.ask(messages, question.schema())
        except FewlabelError as error:
            return self._failed(row, error)
        if answer := question.read(reply.text):
            machines.record(
                self.task, [(row, replace(answer, annotator=self.source, machine=True))]
            )
        else:
            machines.record_silence(self.task, self.source, [row])
        with self._counting:
            self._in_a_row = 0
            self._count("labeled" if answer else "unusable", reply.tokens)

    def _failed(self, row: int, error: FewlabelError) -> None:
        with self._counting:
            self._in_a_row += 1
            if self._in_a_row >= _FAILURES_IN_A_ROW or not isinstance(
                error, Unavailable | InvalidInput
            ):
                self._stopped = True
                kept = f"{self.taught.labeled} labels were kept; the same command resumes."
                raise FewlabelError(f"{error} {kept}")
            # Once others got through, a refusal is about this item, as with a content filter.
            if isinstance(error, InvalidInput) and self.taught.labeled:
                machines.record_silence(self.task, self.source, [row])
                return self._count("unusable")
            self.last_error = error
            self._count("failed")

    def _count(self, outcome: str, tokens: int = 0) -> None:
        for name, more in {"asked": 1, outcome: 1, "tokens": tokens}.items():
            vars(self.taught)[name] += more
        self._advance(1)


def _question(model: Model) -> Question:
    modality, known = model.bundle.encoder.modality, snapshot(model.task)
    if not (modality.reads_words or modality.has_pixels):
        raise Conflict(f"A teacher reads texts and images, and this project has {modality.kind}s.")
    if not known.classes:
        raise Conflict(
            "A teacher picks among classes, and there are none yet. Declare them with "
            "`fewlabel classes add`, or find them with `fewlabel topics`."
        )
    return Question(known)


def _prompts(
    model: Model, question: Question, rows: list[int]
) -> Iterator[tuple[int, list[Message]]]:
    """The examples are people's training labels nearest to the item. The nearest comes last."""
    file, known = model.workspace.embedded.file, question.known
    labeled = known.training.where(file.has(known.training.rows))
    count = _TEXT_EXAMPLES if model.bundle.encoder.modality.reads_words else _IMAGE_EXAMPLES
    near = nearest(file.read(np.array(rows, np.int64)), file.read(labeled.rows), count).indices
    answers = dict(zip(labeled.rows.tolist(), known.said(labeled), strict=True))
    for row, others in zip(rows, labeled.rows[near[:, ::-1]].tolist(), strict=True):
        if row in (content := catalog.inputs(model.project, [row, *others])):
            examples = [(content[each], answers[each]) for each in others if each in content]
            yield row, question.messages(content[row], examples)
