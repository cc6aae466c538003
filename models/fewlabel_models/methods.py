"""What differs between the kinds of task when a head is fitted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fewlabel_models.answers import TaskKind
from fewlabel_models.encoder_choice import Merit
from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads import calibration, learner, linear, merit
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.tags import learner as tag_learner
from fewlabel_models.tags import merit as tag_merit


@dataclass(frozen=True)
class Method:
    """`clearest` gives, by class, the positions of the items that fit its name best."""

    learn: Callable[..., learner.Learned | None]
    plain: Callable[[np.ndarray, np.ndarray, int], learner.Head]
    out_of_fold: Callable[[np.ndarray, np.ndarray, int], Classified]
    merit: Callable[[Pool, Evidence, bool], Merit]
    clearest: Callable[[Pool, Evidence], dict[int, np.ndarray]]


METHODS: dict[TaskKind, Method] = {
    "class": Method(
        learner.learn, linear.fit_supervised, calibration.out_of_fold, merit.merit, merit.clearest
    ),
    "tags": Method(
        tag_learner.learn,
        tag_learner.fit_plain,
        tag_learner.out_of_fold,
        tag_merit.merit,
        tag_merit.clearest,
    ),
}
