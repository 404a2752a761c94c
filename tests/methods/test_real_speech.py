"""Against what HTK 3.4.1 made of real corpora, and the accuracy that the manual promises."""

import numpy as np
import pandas as pd
import pytest
import recording
from running import outcome_of, scores_of

from htkwrap import audio
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Network
from htkwrap.hmm.builtin.coding import Coder
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.hmm.steps import list_training_scores
from htkwrap.htk.macros import read_macros
from htkwrap.htk.mlf import read_mlf
from htkwrap.runtime.workers import Workers

# UAR for: binary paper, binary speaker_out, four paper, four speaker_out.
WITH_HTK = {
    "emodb": {"mfb": [69.6, 68.0, 60.9, 57.3], "mfcc": [75.7, 75.6, 59.6, 58.9]},
    "ravdess": {"mfb": [74.4, 74.7, 50.7, 48.4], "mfcc": [71.3, 70.4, 46.8, 46.2]},
}


@pytest.mark.parametrize("corpus", WITH_HTK)
def test_the_first_paper_as_with_htk(shared, corpus):
    outcome = outcome_of(f"busso_{corpus}", "audio.trim=false", data=shared / "corpora")  # as HTK heard it
    scores = scores_of(outcome, "uar")
    passes = pd.read_csv(shared / "htk-reference/timit_sample/log-likelihood-per-frame.csv")
    for system, expected in WITH_HTK[corpus].items():
        ours = [
            scores[system, task, protocol]
            for task in ("binary", "four")
            for protocol in ("paper", "speaker_out")
        ]
        assert ours == pytest.approx(expected, abs=3)
        curve = list_training_scores(outcome.histories[system].steps)
        np.testing.assert_allclose(curve, passes[["components", system]], atol=0.05)


@pytest.mark.parametrize("stream", ["mfb", "mfcc"])
def test_decoding_with_htks_models(shared, stream):
    folder = shared / "htk-reference/timit_sample"
    models, names = read_macros(folder / f"{stream}.models"), list(read_mlf(folder / f"{stream}.emodb.mlf"))
    coder = Coder(recording.coding(folder / f"{stream}.cfg"), 16000)
    clips = [audio.Clip(shared / f"corpora/emodb/wav/{name}.wav") for name in names]
    frames = Frames.from_arrays([coder(audio.load([clip], 16000)) for clip in clips], models.kind)
    found = BuiltinEngine(Workers()).decode(models, frames, Network.loop(8))
    theirs = recording.segments(folder / f"{stream}.emodb.mlf", names, models.names)
    ours, theirs = (set(zip(s.utterance, s.start, s.stop, s.label, strict=True)) for s in (found, theirs))
    assert len(ours & theirs) / len(theirs) >= 0.995


def sequence_scores(shared, recipe, *settings):
    table = f"corpus.sequences={shared / 'corpora/emodb-sequences.csv'}"
    results = outcome_of(recipe, table, *settings, data=shared / "corpora").get_table("results")
    return results.set_index("metric")["value"][["correct", "accuracy", "time_accuracy"]].tolist()


ONLY_COMBINED = ("systems={combined: all}", "protocols.paper=null")


@pytest.mark.parametrize(
    ("mixtures", "penalty", "with_htk"),
    [(1, -300, [74.0, 65.2, 72.7]), (16, -300, [82.0, 77.9, 80.8]), (1, 0, [98.5, -570.8, 51.8])],
)
def test_the_second_paper_as_with_htk(shared, mixtures, penalty, with_htk):
    plain = f"decoding={{penalty: {penalty}, bigram_weight: 0, repeats: true}}"
    settings = (*ONLY_COMBINED, plain, "silence.method=none", f"model.mixtures={mixtures}")
    assert sequence_scores(shared, "huebner_emodb", *settings) == pytest.approx(with_htk, abs=2)


def test_sequences_with_nothing_tuned_on_test_speakers(shared):
    assert sequence_scores(shared, "huebner_emodb", *ONLY_COMBINED)[1] >= 60
    _, accuracy, time_accuracy = sequence_scores(shared, "best_sequence")
    assert accuracy >= 85
    assert time_accuracy >= 86


@pytest.mark.parametrize(("corpus", "plain", "normalised"), [("emodb", 80, 87), ("ravdess", 64, 74)])
def test_the_best_recipes(shared, corpus, plain, normalised):
    scores = scores_of(outcome_of(f"best_{corpus}", data=shared / "corpora"), "uar")
    assert scores["best", "all", "speaker_out"] >= plain
    assert scores["best", "all", "speaker_out_normalised"] >= normalised
