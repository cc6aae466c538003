"""From the encoders that `train` built to a model version."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fewlabel_learning.embedding.engines import Engine
from fewlabel_learning.evaluation.report.figures import pretraining_file
from fewlabel_learning.fitting.candidate import Candidate, fit
from fewlabel_learning.fitting.lineup import Lineup
from fewlabel_learning.versions.promotion import judge
from fewlabel_learning.versions.refits import publish, refit
from fewlabel_learning.versions.registry import FITTING
from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_models.atomic import write_text
from fewlabel_models.errors import FewlabelError
from fewlabel_models.heads.learner import LearnSettings
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.replies import Outcome
from fewlabel_training.students import publish_student

if TYPE_CHECKING:
    from fewlabel_training.builder import Built


class Publisher:
    """For one task. `learn` replaces the head's settings that the encoders were built under."""

    def __init__(
        self,
        served: ServedModel,
        progress: Progress,
        engine: Engine,
        learn: LearnSettings | None = None,
    ) -> None:
        self._served, self._progress, self._engine, self._learn = served, progress, engine, learn

    def favourite(self, candidates: Sequence["Built"]) -> int:
        """The position of the one that a fit would choose now."""
        if len(candidates) == 1:
            return 0
        fitted = self._fit(self._lineup(candidates), self._rival(SILENT))
        return fitted.lineup.all.index(fitted.material.workspace)

    def publish(self, candidates: Sequence["Built"], student: "Built | None" = None) -> Outcome:
        served, full = self._served, self._lineup(candidates)
        small = self._lineup([student]) if student else None
        with self._progress.stage("Fitting the head"):
            rival = self._rival(SILENT)
            if rival and rival.lineup.first is not full.first and not rival.lineup.origin.early:
                refit(served)  # So that two encoders meet on the same labels.
            with served.project.lock(FITTING):
                instead_of, rival = served.registry.serving().current, self._rival(self._progress)
                candidate = self._fit(full, rival)
                if small:
                    return publish_student(self._fit(small, rival), candidate, rival, instead_of)
                return publish(candidate, judge(candidate, rival), instead_of).outcome

    def _lineup(self, candidates: Sequence["Built"]) -> Lineup:
        first = candidates[0]
        if first.pretraining is not None:
            file = pretraining_file(self._served.project, first.encoder.spec.version)
            write_text(file, first.pretraining.model_dump_json())
        entrants = [entrant for each in candidates for entrant in each.origin.lineup]
        origin = first.origin.model_copy(update={"lineup": entrants})
        lineup = Lineup(self._served.shelf, origin, [each.encoder for each in candidates])
        lineup.embed_all(self._progress, self._engine)
        return lineup

    def _fit(self, lineup: Lineup, rival: Model | None) -> Candidate:
        incumbent = rival.workspace if rival else None
        settings = lineup.origin.settings
        settings = settings.model_copy(update={"learn": self._learn or settings.learn})
        return fit(lineup, self._served.task, settings, "train", incumbent)

    def _rival(self, progress: Progress) -> Model | None:
        try:
            return self._served.current() if self._served.registry.serving().current else None
        except FewlabelError as error:
            progress.note(f"The served model is replaced without a comparison. {error}")
            return None
