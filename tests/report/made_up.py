"""Runs and predictions whose results are chosen, so that what is said about them can be checked."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import soundfile

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings
from htkwrap.data.dataset import Dataset
from htkwrap.data.utterance import Utterance
from htkwrap.evaluation.folds import Fold
from htkwrap.evaluation.results import CrossValidation, FoldResult
from htkwrap.recipes.loading import load_recipe
from htkwrap.recipes.outcome import Outcome, ResultKey, add_analyses
from htkwrap.report.blocks import ReportContext


def corpus_of(speakers, emotions, audio=Path("/corpus/all.wav"), **columns):
    """Item n is the half second from n / 2 of one file."""
    utterances = [
        Utterance(
            f"item{n}",
            (Clip(audio, n / 2, n / 2 + 0.5),),
            speaker,
            "",
            emotion,
            fields={name: values[n] for name, values in columns.items()},
        )
        for n, (speaker, emotion) in enumerate(zip(speakers, emotions, strict=True))
    ]
    return Dataset(utterances, [(SimpleNamespace(samples=8000, content=""),)] * len(utterances), 16000)


def context_of(corpus, predictions, *settings, folds=None):
    """`predictions` has, by system, the probabilities of the sorted emotions, or the values of `arousal`."""
    recipe = load_recipe("demo", ["protocols={test: {split: speaker}}", *settings]).recipe
    everything, outcome = np.arange(len(corpus)), Outcome()
    halves = np.array_split(everything, 2)
    folds = folds or [Fold("1", *halves), Fold("2", *halves[::-1])]
    labels = np.unique(corpus["emotion"])
    for system, own in predictions.items():
        if own.ndim == 2:
            task, metric, classes = "all", "uar", labels.tolist()
            answers = {"truth": corpus["emotion"], "predicted": labels[own.argmax(axis=1)]}
            answers |= {f"p_{label}": each for label, each in zip(labels, own.T, strict=True)}
        else:
            task, metric, classes = "arousal", "ccc", []
            answers = {"truth": corpus.numbers("arousal"), "predicted": own}
        trials = [
            FoldResult(fold.name, fold.test, {name: each[fold.test] for name, each in answers.items()})
            for fold in folds
        ]
        outcome.add_result(ResultKey(system, task, "test"), CrossValidation(corpus, metric, classes, trials))
    plan = SimpleNamespace(recipe=recipe, corpus=corpus, folds={"test": folds})
    add_analyses(outcome, recipe)
    return ReportContext("study", plan, outcome, Findings(), "built-in", False)


def tone(path, seconds=4, channels=3):
    """Each channel has its own pitch."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(
        path, 0.1 * np.sin(np.outer(np.arange(16000 * seconds), 1 + np.arange(channels)) / 10), 16000
    )
    return path


def call_table(audio, label="anger"):
    """A timeline on two channels, and a third without speech."""
    rows = [
        (1, 0.25, 1.0, "neutral", 0.0, 0.3),
        (1, 2.0, 2.5, label, -0.8, 0.9),
        (2, 0.5, 2.25, "joy", 0.7, np.nan),
        (3, np.nan, np.nan, "no_speech", np.nan, np.nan),
    ]
    table = pd.DataFrame(rows, columns=["channel", "start", "end", "label", "valence", "arousal"])
    return pd.DataFrame({"file": [str(audio)] * len(rows), "system": "best"}).join(table)
