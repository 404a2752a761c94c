"""The second paper's descriptions of a corpus, and one recording as an example."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from htkwrap.data.dataset import Dataset
from htkwrap.experiments.outcome import Outcome
from htkwrap.experiments.sequence.material import Material
from htkwrap.experiments.sequence.rates import USUAL_SYLLABLES_PER_WORD, Phrase, syllable_rate
from htkwrap.experiments.sequence.settings import SequenceRecipe
from htkwrap.experiments.sequence.training import TrainingSet
from htkwrap.experiments.sequence.truth import emotions_of, labelled_segments, timelines
from htkwrap.experiments.sequence.validation import Tested
from htkwrap.models import Segments

PATH_SECONDS = 1.5  # each point of a path through the space sums up this much
MOST_POINTS = 400


def add_corpus_tables(
    outcome: Outcome, corpus: Dataset, material: Material, phrases: Sequence[Sequence[Phrase]]
) -> None:
    """What Tables 2 and 3 and Figure 2 are made from."""
    sequences = [emotions_of(item) for item in corpus.utterances]
    genders = [item.gender or "unknown" for item in corpus.utterances]
    outcome.add(
        "items", pd.DataFrame({"transitions": [len(each) - 1 for each in sequences], "gender": genders})
    )
    outcome.add(
        "transitions",
        pd.DataFrame([pair for each in sequences for pair in pairwise(each)], columns=["from", "to"]),
    )

    rates = [(phrase.emotion, phrase.rate) for each in phrases for phrase in each if phrase.emotion]
    source = "transcripts"
    if not rates:
        labels = sorted({label for each in sequences for label in each})
        voices = material.contours(np.arange(len(corpus)))
        truth, source = labelled_segments(corpus, material.grid, labels), "audio"
        rates = [
            (labels[label], syllable_rate(voices[item][start:stop]) / USUAL_SYLLABLES_PER_WORD)
            for item, start, stop, label in zip(
                truth.utterance, truth.start, truth.stop, truth.label, strict=True
            )
        ]
    outcome.add("rates", pd.DataFrame(rates, columns=["emotion", "rate"]), source=source)


def add_notes(outcome: Outcome, recipe: SequenceRecipe, material: Material, on_htk: bool) -> None:
    if recipe.corpus.sequences:
        outcome.notes.append(
            "The sequences are spliced from separate utterances, so their changes are artificial."
        )
    if (unlabelled := 1 - np.concatenate(material.eligible).mean()) > 0.005:
        outcome.notes.append(
            f"Time without a label, {100 * unlabelled:.1f} % of the audio, is neither decoded nor scored."
        )
    if on_htk:
        outcome.notes.append(
            "HTK trained and decoded; tuning, rescoring and valence use built-in likelihoods of its models."
        )


def add_example(outcome: Outcome, corpus: Dataset, data: TrainingSet, tested: Sequence[Tested]) -> None:
    """The first tested recording with the most emotions, however well it was recognised."""
    variety = [len(set(emotions_of(each))) for each in corpus.utterances]
    trials = ((each, item) for each in tested for item in each.fold.test)
    (_, system, rows), item = max(trials, key=lambda trial: variety[trial[1]])
    material = data.material
    frames, period = int(material.frames.lengths[item]), material.grid.period
    centres = np.linspace(0, frames - 1, min(MOST_POINTS, 2 + int(4 * frames * period))).astype(int)
    reach = max(round(PATH_SECONDS / period / 2), frames // MOST_POINTS)
    windows = Segments.from_rows([(0, max(0, at - reach), min(frames, at + reach), 0) for at in centres])
    path = system.describe(material, np.array([item]), windows, data.phrases)

    offset, times = corpus.offsets[item], ["start", "end"]
    truth = pd.DataFrame(timelines(corpus)[item])
    found = rows.loc[rows["utterance"] == item, [*times, "label"]]
    for row, spans in (("labelled", truth), ("recognised", found)):
        outcome.add(
            "example", spans.assign(**(spans[times] + offset)), id=corpus.utterances[item].id, row=row
        )
    outcome.add("path", path[["valence", "arousal"]].assign(time=offset + centres * period))
