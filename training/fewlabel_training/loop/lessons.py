"""The part of pretraining that every rank runs."""

from dataclasses import dataclass
from pathlib import Path

from fewlabel_models.errors import Conflict
from fewlabel_models.progress import Progress
from fewlabel_training.cluster.ranks import ALONE, Ranks
from fewlabel_training.corpora.decoded import Decoded
from fewlabel_training.loop.training_loop import Budget, Run, train
from fewlabel_training.objectives.base import Objective


@dataclass(frozen=True)
class Lesson:
    """Rank 0 prepares it and sends it to the others, so all start from the same weights."""

    name: str
    objective: Objective
    pool: Decoded
    batch: int
    learning_rate: float
    budget: Budget
    folder: Path
    seed: int

    def lead(self, ranks: Ranks, progress: Progress) -> Run:
        if ranks.count > 1 and (obstacle := self._obstacle(ranks)):
            progress.note(f"{obstacle}, so rank 0 trains alone.")
            ranks = ALONE
        elif ranks.count > 1:
            progress.note(f"{ranks.count} ranks share each batch of {self.batch}.")
        ranks.order(self)
        return self.take(ranks, progress)

    def take(self, ranks: Ranks, progress: Progress) -> Run:
        if not ranks.everywhere(self.pool.path.exists()):
            raise Conflict(
                f"Some ranks cannot read {self.pool.path}. Put the project on a volume that every "
                "node mounts at the same path."
            )
        return train(
            self.objective,
            lambda random: self.objective.loss(self.pool.draw(self.batch, random), random, ranks),
            learning_rate=self.learning_rate,
            budget=self.budget,
            folder=self.folder,
            seed=self.seed,
            title=f"Training the encoder ({self.name})",
            progress=progress,
            ranks=ranks,
        )

    def _obstacle(self, ranks: Ranks) -> str | None:
        if not self.objective.distributed:
            return f"The objective {self.name} is not distributed"
        if self.batch < ranks.count:
            return f"A batch of {self.batch} is too small for {ranks.count} ranks"
        return None
