"""Sets how readily a trained system answers neutral, by ordinary talk that it is never trained on.

Talk in the training data would teach that a style of speaking is neutral, and so cost the model its ranking.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from htkwrap.classifiers.predictors import Rescaled
from htkwrap.core.errors import InputError
from htkwrap.recordings.inputs import cut_into_stretches, find_speech, list_inputs, make_dataset
from htkwrap.utterance.system import UtteranceSystem

LEAST_STRETCHES = 20


def set_threshold(
    system: UtteranceSystem, talk: Path, share: float, rate: int, telephone: bool
) -> UtteranceSystem:
    """Shift the score of neutral in each task, until this `share` of the talk's stretches is called so.

    `rate` and `telephone` are the model's. Only the predictors for unknown speakers are changed.
    """
    inputs = find_speech(list_inputs(talk, None), rate, telephone, system)
    if unusable := [part for part in inputs if part.problem]:
        raise InputError(f"threshold.audio: {unusable[0].file}: {unusable[0].problem}")
    stretches = cut_into_stretches([part for part in inputs if part.has_speech], rate)
    if len(stretches) < LEAST_STRETCHES:
        raise InputError(
            f"threshold.audio: it has {len(stretches)} stretches of speech, and needs {LEAST_STRETCHES}."
        )
    table, plain = system.measure(make_dataset(stretches, rate)), dict(system.plain)
    for task, calibrated in system.plain.items():
        if calibrated.neutral is not None:
            scores = table.map_rows(calibrated.predictor.compute_scores, np.arange(len(stretches)))
            is_neutral = np.array([label == calibrated.neutral for label in calibrated.labels])
            margins = scores[:, is_neutral].max(axis=1) - scores[:, ~is_neutral].max(axis=1)
            offsets = -np.quantile(margins, 1 - share) * is_neutral
            plain[task] = replace(calibrated, predictor=Rescaled(calibrated.predictor, 1.0, offsets))
    return replace(system, plain=plain)
