"""Each kind of split, pooled corpora, and datasets in scikit-learn. No audio is read."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

from htkwrap.audio import Clip
from htkwrap.audio.survey import AudioInfo
from htkwrap.core.errors import Findings, InputError
from htkwrap.data.dataset import Dataset, load
from htkwrap.data.pooling import Member, pool, pool_members
from htkwrap.data.sources import Corpus
from htkwrap.data.utterance import Utterance
from htkwrap.evaluation.folds import Protocol, make_folds, make_inner_folds, shares_speakers
from htkwrap.recipes.loading import load_recipe


def dataset(speakers, sounds=None, tag="", **columns):
    """Items with the same number in `sounds` have the same audio."""
    sounds = range(len(speakers)) if sounds is None else sounds
    utterances = [
        Utterance(
            f"u{item}",
            (Clip(Path(f"{tag}{item}.wav")),),
            str(speaker),
            f"row {item}",
            "neutral",
            fields={name: str(values[item]) for name, values in columns.items()},
        )
        for item, speaker in enumerate(speakers)
    ]
    return Dataset(
        utterances, [(AudioInfo(seconds=1, samples=16000, content=f"{tag}{each}"),) for each in sounds], 16000
    )


def folds_of(data, **keys):
    folds = make_folds(Protocol(**keys), data, data["emotion"], 0)
    return [(fold.name, fold.train.tolist(), fold.test.tolist()) for fold in folds]


@given(
    st.integers(0, 99),
    st.sampled_from(
        [
            {"split": "random", "repeats": 3},
            {"split": "speaker"},
            {"split": "speaker", "folds": 2},
            {"split": "corpus"},
            {"split": "group", "by": "session"},
            {"split": "group", "by": "session", "share_speakers": False},
            {"split": "fixed"},
            {"split": "matrix"},
        ]
    ),
)
def test_no_audio_lies_on_both_sides(seed, keys):
    random, protocol = np.random.default_rng(seed), Protocol(**keys)
    speakers, sounds = random.integers(5, size=60), random.integers(50, size=60)
    columns = {
        "session": random.integers(3, size=60),
        "set": ["train", "dev", "test"] * 20,
        "corpus": "a" * 25 + "b" * 25 + "c" * 10,
    }
    data = dataset(speakers, sounds, **columns)
    data = replace(
        data, utterances=[replace(each, held_out=n >= 50) for n, each in enumerate(data.utterances)]
    )
    folds = make_folds(protocol, data, random.integers(3, size=60), seed)
    assert not any(data.held_out[fold.train].any() for fold in folds)
    for fold in [*folds, *make_inner_folds(speakers, data.related, 3)]:
        parts = [set(sounds[part]) for part in (fold.train, fold.dev, fold.test)]
        assert len(set.union(*parts)) == sum(map(len, parts))
    if protocol.split in ("speaker", "group"):
        assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(50))
    if protocol.keeps_speakers_apart:
        assert shares_speakers(data, folds) is False


def test_inner_folds_hold_partners_out_together():
    speakers, dialogues = np.repeat(range(6), 4), np.repeat(range(3), 8)
    assert [(len(fold.train), len(fold.test)) for fold in make_inner_folds(speakers, dialogues, 3)] == [
        (16, 8)
    ] * 3


def test_groups_leave_speakers_as_they_are():
    data = dataset("abab", session=["day1", "Day01", "day2", "day2"])
    assert [fold[1:] for fold in folds_of(data, split="group", by="Session")] == [
        ([2, 3], [0, 1]),
        ([0, 1], [2, 3]),
    ]
    assert shares_speakers(data, make_folds(Protocol(split="group", by="session"), data, data["emotion"], 0))


def test_official_parts_in_their_many_spellings():
    data = dataset(
        "abcdefgh", set=["Train", "training set", "valid", "Development", "dev_1", "Test1", "Test2", "test1"]
    )
    first, second = make_folds(Protocol(split="fixed"), data, data["emotion"], 0)
    assert [part.tolist() for part in first[1:4]] == [[0, 1], [5, 7], [2, 3, 4]]
    assert (second.name, second.test.tolist()) == ("Test2", [6])
    assert folds_of(data[:3], split="fixed") == [("valid", [0, 1], [2])]


def test_listed_speakers_are_folds():
    data = dataset(["03", "08", "09", "10"])
    assert folds_of(data, split="speaker", folds=[[3, 9], ["08"]]) == [
        ("1", [1, 3], [0, 2]),
        ("2", [0, 2, 3], [1]),
    ]


def test_emoboxs_folds_are_for_ravdess_alone():
    ravdess, others = (
        folds_of(dataset(range(1, count + 1)), split="speaker", folds="EmoBox") for count in (24, 12)
    )
    assert ravdess[0][2] == [0, 10, 19, 20]
    assert [len(test) for _, _, test in others] == [2] * 6


def test_unknown_speakers_are_nobody():
    data = dataset(["a", "b", "", ""])
    assert len(set(data.people)) == 4
    assert folds_of(data, split="speaker") == [("a", [1], [0]), ("b", [0], [1])]
    folds = make_folds(Protocol(split="random", repeats=1), data[2:], np.zeros(2), 0)
    assert shares_speakers(data[2:], folds) is None


@pytest.mark.parametrize(
    ("speakers", "keys", "message"),
    [
        (["", "", ""], {"split": "speaker"}, "no speaker is known"),
        ("aaa", {"split": "speaker"}, "at least two speakers"),
        ("abc", {"split": "speaker", "folds": [["a"], ["d"]]}, "'d', which the corpus lacks"),
        ("abc", {"split": "group", "by": "sesion"}, "Did you mean 'session'"),
        ("abc", {"split": "group", "by": "session"}, "row 1: session is blank"),
        ("abc", {"split": "fixed"}, "row 2: set is 'extra'"),
        ("abc", {"split": "matrix"}, "two corpora"),
    ],
)
def test_a_split_says_why_it_cannot_be_made(speakers, keys, message):
    with pytest.raises(InputError, match=message):
        folds_of(dataset(speakers, session=["1", "", "2"], set=["train", "test", "extra"]), **keys)


@pytest.mark.parametrize(
    "keys", [{"split": "group"}, {"split": "random", "by": "session"}, {"split": "fixed", "folds": [["a"]]}]
)
def test_keys_that_a_split_would_ignore_are_refused(keys):
    with pytest.raises(InputError):
        Protocol(**keys)


def test_a_protocols_name_is_free():
    recipe = load_recipe("demo", ["protocols={mine: {split: speaker, normalise: true}}"]).recipe
    assert recipe.protocols["mine"].normalise


def test_pooled_corpora_are_left_out_in_turn_and_crossed():
    data = pool({name: dataset("ab", tag=name) for name in "xyz"}, same_speakers=False)
    assert list(data.people[:3]) == ["x:a", "x:b", "y:a"]
    assert folds_of(data, split="group", by="corpus")[1] == ("y", [0, 1, 4, 5], [2, 3])
    matrix = folds_of(data, split="matrix")
    assert (len(matrix), matrix[4]) == (12, ("y -> x", [2, 3], [0, 1]))
    assert sorted(matrix[5:7]) == [("y -> y", [2], [3]), ("y -> y", [3], [2])]


@pytest.mark.parametrize(
    ("formats", "people", "asks"),
    [(("emodb", "ravdess"), 4, False), (("emodb", "emodb"), 2, False), (("emodb", "csv"), 4, True)],
)
def test_known_corpora_need_no_asking(formats, people, asks):
    findings = Findings()
    members = [
        Member(f"corpus.{n}", Corpus(format=each, path="x"), dataset(names, tag=str(n)))
        for n, (each, names) in enumerate(zip(formats, (["03", "08"], ["3", "8"]), strict=True))
    ]
    data = pool_members(members, findings)
    assert (len(set(data.people)), bool(findings.faults), len(set(data["id"]))) == (people, asks, 4)


def test_a_dataset_serves_as_scikit_learns_x():
    data = dataset("aabb", [0, 1, 2, 0], arousal=["1.5", "", "-2", "3e0"])
    found = cross_val_predict(DummyClassifier(), data, data["emotion"], groups=data.people, cv=GroupKFold(2))
    assert list(found) == ["neutral"] * 4
    assert data[[3, 1]].related.tolist() == [0, 1]
    np.testing.assert_array_equal(data.numbers("arousal"), [1.5, np.nan, -2, 3])
    assert data[data["speaker"] == "b"].to_frame()["arousal"].tolist() == ["-2", "3e0"]
    with pytest.raises(InputError, match="row 0: speaker is 'a', which is not a number"):
        data.numbers("speaker")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"format": "cvs"}, "format: "),
        ({"emotion": "joy"}, "Did you mean 'emotions'"),
        ({"path": "nowhere"}, "no such file"),
        ({"rate": 16}, "rate is 16"),
    ],
)
def test_load_names_what_is_wrong(arguments, message):
    with pytest.raises(InputError, match=message):
        load(**{"format": "csv", "path": "demo_emotions"} | arguments)
