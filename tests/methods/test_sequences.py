"""The second experiment's parts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import recording
from hypothesis import given
from hypothesis import strategies as st
from running import outcome_of, study_of

import htkwrap
from htkwrap.core.frames import Frames, lengths_to_spans
from htkwrap.core.hmms import Network, Segments, estimate_bigram
from htkwrap.core.timing import Span
from htkwrap.data.turns import TurnBatch
from htkwrap.hmm import decoding, training
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.hmm.decoding import divide_segments
from htkwrap.hmm.steps import list_training_scores
from htkwrap.hmm.topology import Topology
from htkwrap.recipes.loading import load_recipe
from htkwrap.runtime.workers import Workers
from htkwrap.sequence.frames import CodedRecordings, Observations, fit_silence_threshold
from htkwrap.sequence.recogniser import list_recognised, tally_seconds
from htkwrap.sequence.settings import Silence
from htkwrap.sequence.system import EmotionSpace


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=20).filter(any), min_size=1, max_size=4))
def test_removed_silence_takes_the_label_of_the_nearest_kept_frame(masks):
    frames = Frames.from_arrays([np.zeros((sum(mask), 1)) for mask in masks], "USER")
    kept = Observations(
        frames, np.flatnonzero(np.concatenate(masks)), lengths_to_spans([len(mask) for mask in masks])
    )
    each = Segments.from_rows(
        [(item, n, n + 1, n) for item, mask in enumerate(masks) for n in range(sum(mask))]
    )
    restored = kept.to_original(each)
    for item, mask in enumerate(masks):
        distances = np.abs(np.arange(len(mask))[:, None] - np.flatnonzero(mask))
        labels = np.repeat(restored.select_utterance(item).label, restored.select_utterance(item).lengths)
        np.testing.assert_array_equal(distances[np.arange(len(mask)), labels], distances.min(axis=1))
    np.testing.assert_array_equal(kept.from_original(restored).start, each.start)


def test_a_file_that_would_be_emptied_stays_whole():
    plan = study_of("demo_sequence").plan
    corpus, lengths = plan.corpus, {}
    recordings = CodedRecordings.from_turns(
        TurnBatch.from_dataset(corpus), corpus.speech.names, plan.recipe.features, 3
    )
    for share in (0.2, 0.42, 1):
        threshold = fit_silence_threshold(
            recordings, Silence(method="fixed", threshold=share), range(len(corpus))
        )
        lengths[share] = Observations.from_recordings(recordings, "fixed", threshold, 3, None).frames.lengths
    assert recordings.frames.lengths.sum() > lengths[0.2].sum() > lengths[0.42].sum()
    assert lengths[1].min() >= 3
    assert np.mean(lengths[1] == recordings.frames.lengths) > 0.8


def test_seconds_by_hand():
    truth = [Span(1, 3, "a"), Span(3, 4, "a"), Span(6, 9, "b")]
    found = [Span(0, 2, "a"), Span(2.5, 7, "b"), Span(7, 9.2, "b")]
    right, labelled, speech, missed, confused, invented, pause = tally_seconds(truth, found, 10)
    assert (right, labelled) == (1 + 3, 6)
    assert (speech, missed, confused) == (2.5 + 2.5, 0.5, 1.25)
    assert (invented, pause) == (0.75 + 1.5, 0.75 + 1.5 + 0.75)
    assert tally_seconds(truth, [], 10).tolist() == [0, 6, 5, 5, 0, 0, 3]


def test_a_pause_is_not_a_change_but_a_repeated_label_is():
    assert list_recognised([Span(0, 1, "a"), Span(2, 3, "a"), Span(3, 4, "a"), Span(5, 6, "b")]) == list(
        "aab"
    )


@pytest.mark.parametrize(
    ("recipe", "weight"),
    [("huebner_smartkom", 0), ("huebner_emodb", 0), ("best_sequence", 0), ("demo_sequence", None)],
)
def test_only_the_demo_of_the_outlook_tunes_a_bigram(recipe, weight):
    assert load_recipe(recipe, []).recipe.decoding.bigram_weight == weight


def test_the_bigram_by_hand():
    truth = Segments.from_rows([(0, 0, 0, 0), (0, 0, 0, 1), (1, 0, 0, 0), (1, 0, 0, 1), (1, 0, 0, 2)])
    expected = [[3 / 5, 1 / 5, 1 / 5], [0, 3 / 4, 1 / 4], [1 / 3, 0, 2 / 3], [1 / 2, 1 / 2, 0]]
    np.testing.assert_allclose(np.exp(estimate_bigram(truth, 3, repeats=False)), expected)


def test_valence_lies_between_the_fixed_points():
    space = EmotionSpace(np.array([-1, np.nan, 1]), 2.0, 1.5, 5.0)
    assert space.average_points(
        space.points, np.array([[0, 9, 0], [0, 0, -50], [0, 0, 0.5]])
    ) == pytest.approx([0, -1, np.tanh(0.5)])


def test_outputs_are_in_the_time_of_the_original_audio(demo_sequence):
    corpus = study_of("demo_sequence").plan.corpus
    segments = pd.read_csv(demo_sequence / "segments.csv").query(
        "system == 'combined' and protocol == 'speaker_out'"
    )
    right = 0
    for item, (_, own) in zip(corpus.utterances, segments.groupby("id"), strict=True):
        assert own["start"].tolist() == [0, *own["end"][:-1]]
        assert own["end"].max() == pytest.approx(item.timeline[-1].end, abs=0.002)
        for start, end, label in item.timeline:
            same = own[own["label"] == label]
            right += (same["end"].clip(start, end) - same["start"].clip(start, end)).sum()
    reported = pd.read_csv(demo_sequence / "results.csv").set_index(["system", "protocol", "metric"])["value"]
    assert reported["combined", "speaker_out", "time_accuracy"] == pytest.approx(
        100 * right * corpus.rate / corpus.samples.sum(), abs=0.02
    )


def test_speaking_rate_counts_only_speaking_time(shared):
    fixed = "decoding={penalty: -300, bigram_weight: 0}"
    settings = (fixed, "systems={combined: all}", "protocols={halves: {split: speaker, folds: 2}}")
    rates = outcome_of("huebner_emodb", *settings, data=shared / "corpora").get_table("rates")
    # 03a01Fa has six words, and its syllables run from 0.080 to 1.841 s.
    assert np.isclose(rates.query("emotion == 'joy'")["rate"], 6 / (1.841 - 0.080), atol=0.005).any()
    assert len(rates) == 339
    assert rates.groupby("emotion")["rate"].mean().idxmin() == "sadness"


def test_spliced_sequences_use_each_utterance_once():
    corpus = study_of(
        "demo_sequence", "corpus={format: csv, path: demo_emotions, sequences: spliced}"
    ).plan.corpus
    files = [clip.path for item in corpus.utterances for clip in item.clips]
    assert len(files) == len(set(files)) == 120
    assert {len(item.clips) for item in corpus.utterances} == {1, 2, 3}
    for item in corpus.utterances:
        assert {clip.path.parent.name for clip in item.clips} == {item.speaker}
        assert all(a.label != b.label for a, b in zip(item.timeline, item.timeline[1:], strict=False))


def test_a_long_recording_in_pieces_is_decoded_as_whole():
    models, rows = recording.models("hmm5"), np.tile(recording.frames(recording.TEST).rows(), (70, 1))
    frames, network = Frames.from_arrays([rows], models.kind), Network.loop(4, -20.0)
    pieces = decoding.decode(models, frames, network)
    whole = BuiltinEngine(Workers()).decode(models, frames, network)
    assert len(rows) > 2 * decoding.LONGEST_TO_DECODE
    assert abs(len(pieces) - len(whole)) <= 2
    assert np.mean(np.repeat(pieces.label, pieces.lengths) == np.repeat(whole.label, whole.lengths)) > 0.9995


def test_a_long_recording_trains_like_its_sentences():
    short = recording.frames(recording.TRAIN * 6)
    phones = recording.segments("timed.mlf", recording.TRAIN * 6)
    phones = replace(phones, stop=np.minimum(phones.stop, short.lengths[phones.utterance]))
    first = short.spans[phones.utterance, 0]
    joined = replace(phones, utterance=0 * first, start=phones.start + first, stop=phones.stop + first)
    long = Frames.from_arrays([short.rows()], short.kind)
    assert long.lengths[0] > 2 * training.LONGEST_TO_TRAIN
    curves = [
        list_training_scores(
            training.train_hmms(recording.NAMES, frames, labels, labels, Topology(mixtures=1), "")
        )
        for frames, labels in ((short, phones), (long, joined))
    ]
    np.testing.assert_allclose(*curves, atol=0.1)


@given(st.lists(st.integers(1, 100), min_size=1, max_size=5), st.integers(1, 30))
def test_pieces_cover_their_segment(lengths, longest):
    pieces = divide_segments(
        Segments.from_rows([(n, 7, 7 + length, 0) for n, length in enumerate(lengths)]), longest
    )
    assert 0 < pieces.lengths.min() <= pieces.lengths.max() <= longest
    assert (
        pieces.merge_repeats().lengths.tolist()
        == np.bincount(pieces.utterance, pieces.lengths).tolist()
        == lengths
    )


def test_compare_pairs_only_systems_that_were_tested_alike(demo_sequence, tmp_path):
    settings = {"systems": {"other": "all"}, "protocols.paper": None, "rescoring": None}
    htkwrap.run("demo_sequence", out=tmp_path, engine="builtin", jobs=1, settings=settings)
    (row,) = htkwrap.compare(demo_sequence, tmp_path).itertuples()
    assert (row.first_system, row.second_system, row.metric) == ("combined", "other", "accuracy")
    assert row.second == pd.read_csv(tmp_path / "results.csv")["value"][0]


def test_a_table_of_sequences_may_rename_emotions_but_not_contradict_them(tmp_path):
    rows = ["sequence,position,file,emotion", "a,0,f1/happiness_1.wav,joy", "a,1,f1/anger_1.wav,joy"]
    (tmp_path / "table.csv").write_text("\n".join(rows))
    with pytest.raises(htkwrap.HtkwrapError, match=r"table.csv:3: the corpus has this 'joy' as anger"):
        study_of("demo_sequence", "corpus.path=demo_emotions", f"corpus.sequences={tmp_path / 'table.csv'}")
