"""Related items never lie on both sides of a split. All speech but EmoDB's is synthetic."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from running import study_of

from htkwrap.core.errors import InputError
from htkwrap.data.dataset import load
from htkwrap.data.effects import add_noise, coloured_noise, telephone
from htkwrap.data.utterance import find_usual_spellings
from htkwrap.evaluation.folds import Protocol, make_folds, make_inner_folds, shares_speakers

RATE = 16000
RANDOM, BY_SPEAKER = Protocol(split="random", repeats=10), Protocol(split="speaker")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def voices():
    """Forty utterances."""
    return load("csv", "demo_emotions")[::3]


@pytest.fixture
def rows(voices):
    """With labels that have nothing to do with the audio."""
    labels = np.random.default_rng(0).permutation(list("abcd") * 10)
    return voices.to_frame().assign(emotion=labels)[["path", "speaker", "emotion", "seconds"]]


def table(folder, *parts, name="labels.csv"):
    pd.concat(parts).drop(columns="seconds", errors="ignore").to_csv(folder / name, index=False)
    return folder / name


def saved(folder, voices, alter, suffix="wav", rate=RATE):
    paths = [folder / f"copy{item}.{suffix}" for item in range(len(voices))]
    for item, path in enumerate(paths):
        soundfile.write(path, alter(voices.waveform(item)), rate)
    return paths


def remembered(data, protocol, sources):
    """The accuracy of a classifier that only knows again what it has heard. Chance is a quarter."""
    truth, right = data["emotion"], []
    folds = make_folds(protocol, data, truth, 0)
    for fold in [*folds, *make_inner_folds(data.people, data.related, 3)]:
        assert len(fold.train) > len(data) / 4
        heard = dict(zip(sources[fold.train], truth[fold.train], strict=True))
        right += [heard.get(sources[item], "a") == truth[item] for item in fold.test]
    return np.mean(right)


def noisy(wave):
    return add_noise(wave, coloured_noise(len(wave), RATE, "pink", np.random.default_rng(1)), 10)


@pytest.mark.parametrize(
    ("alter", "suffix", "rate"),
    [
        (np.array, "mp3", RATE),
        (lambda wave: soxr.resample(wave, RATE, 22050), "flac", 22050),
        (lambda wave: np.clip(wave * 1.5 / np.abs(wave).max(), -1, 1), "wav", RATE),
        (lambda wave: -noisy(wave), "wav", RATE),
        (lambda wave: np.pad(wave, (5003, 900)), "wav", RATE),
        (lambda wave: telephone(wave[1111:-1500], RATE), "wav", RATE),
    ],
    ids=["mp3", "resampled", "louder", "noisier", "padded", "trimmed"],
)
def test_altered_copies_stay_with_their_originals(tmp_path, voices, rows, alter, suffix, rate):
    rows = rows.assign(source=range(40))
    copies = rows.assign(
        path=saved(tmp_path, voices, alter, suffix, rate), speaker=np.roll(rows["speaker"], 7)
    )
    data = load("csv", table(tmp_path, rows, copies))
    assert len(set(zip(data.related, data["source"], strict=True))) == len(set(data.related)) == 40
    assert remembered(data, RANDOM, data["source"]) == pytest.approx(0.25, abs=0.05)
    assert remembered(data, BY_SPEAKER, data["source"]) == pytest.approx(0.25, abs=0.05)


def test_one_noise_and_one_jingle_in_every_file_relate_none(tmp_path, voices, rows):
    jingle = voices.waveform(0)[4000:10000]
    paths = saved(tmp_path, voices, lambda wave: noisy(np.r_[jingle * wave.std() / jingle.std(), wave]))
    assert len(set(load("csv", table(tmp_path, rows.assign(path=paths))).related)) >= 38


def test_overlapping_rows_of_a_file_stay_together_across_speakers(tmp_path, rows):
    rows = rows.assign(source=range(40))
    early = rows.assign(start=0, end=0.55 * rows["seconds"])
    late = rows.assign(start=0.45 * rows["seconds"], end=rows["seconds"], speaker=np.roll(rows["speaker"], 7))
    data = load("csv", table(tmp_path, early, late))
    assert len(set(data.related)) == 40
    for protocol in (RANDOM, BY_SPEAKER):
        assert remembered(data, protocol, data["source"]) == pytest.approx(0.25, abs=0.05)


@pytest.fixture
def talk(tmp_path, voices):
    wave = np.concatenate([voices.waveform(item) for item in range(40)])[: 52 * RATE]
    soundfile.write(tmp_path / "talk.wav", wave, RATE)
    return wave


def turns(path, starts, seconds, **columns):
    starts = np.array(starts, float)
    return pd.DataFrame(
        {"path": path, "start": starts, "end": starts + seconds, "emotion": "a", "speaker": "s"} | columns
    )


def test_rows_that_only_meet_or_lie_on_other_channels_are_unrelated(tmp_path, talk):
    soundfile.write(tmp_path / "call.wav", np.c_[talk[: 8 * RATE], talk[-8 * RATE :]], RATE)
    parts = [turns("call.wav", [0, 2, 4], 2.01, channel=channel) for channel in (1, 2)]
    assert len(set(load("csv", table(tmp_path, *parts)).related)) == 6


@pytest.mark.parametrize("name", ["same.wav", "coded.mp3"])
def test_rows_overlap_across_copies_of_a_file(tmp_path, talk, name):
    """The last two rows share a tenth of a second, which only the times can tell."""
    shutil.copy(tmp_path / "talk.wav", tmp_path / "same.wav")
    soundfile.write(tmp_path / "coded.mp3", talk, RATE)
    data = load(
        "csv", table(tmp_path, turns("talk.wav", [0, 10, 20, 30], 3), turns(name, [1, 11, 25, 32.9], 3))
    )
    groups = pd.Series(data.offsets).groupby(data.related).agg(lambda starts: sorted(starts))
    assert sorted(groups) == [[0, 1], [10, 11], [20], [25], [30, 32.9]]


def test_a_chain_of_overlaps_costs_only_the_neighbours(tmp_path, talk):
    speakers = np.repeat(list("vwxyz"), 10)
    data = load("csv", table(tmp_path, turns("talk.wav", range(50), 1.3, speaker=speakers)))
    for protocol, least in ((BY_SPEAKER, 38), (RANDOM, 30)):
        for fold in make_folds(protocol, data, data["emotion"], 0):
            assert np.abs(data.offsets[fold.train][:, None] - data.offsets[fold.test]).min() >= 2
            assert len(fold.train) >= least


@pytest.mark.parametrize(
    "other", ["p03", "P3", "P0\u200b3", "\ufeffP03", "P03\u00a0", "\uff30\uff10\uff13", "P03\ufe0f", "P 03"]
)
def test_one_person_under_two_spellings(tmp_path, rows, other):
    path = table(tmp_path, rows[:9].assign(speaker=["P03", "P03", other, *["P30", "P003a", "P0_3"] * 2]))
    data = load("csv", path)
    assert sorted(len(fold.test) for fold in make_folds(BY_SPEAKER, data, data["emotion"], 0)) == [2, 2, 2, 3]
    assert "P03" in data.people


def test_the_recipe_may_say_that_spellings_differ(tmp_path, rows):
    path = table(tmp_path, rows[:4].assign(speaker=["8", "08", "a", "A"]))
    assert [len(set(load("csv", path, distinct_speakers=each).people)) for each in (False, True)] == [2, 4]


@pytest.mark.parametrize("recipe", ["demo", "demo_sequence"])
def test_equal_names_in_two_corpora(tmp_path, rows, recipe):
    rows = rows.assign(emotion=list("aabb") * 10)
    halves = [table(tmp_path, rows[half::2], name=f"{half}.csv") for half in (0, 1)]

    def plan_of(key=""):
        own = ["tasks={all: all}", "audio.level=none"] if recipe == "demo" else ["systems={combined: all}"]
        corpora = (
            f"corpus={{format: csv, path: '{halves[0]}'}}",
            f"test_corpus={{format: csv, path: '{halves[1]}', {key}}}",
        )
        plan = study_of(recipe, *own, *corpora, "protocols={cross: {split: corpus}}").plan
        folds = make_folds(plan.recipe.protocols["cross"], plan.corpus, plan.corpus["emotion"], 0)
        assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(20, 40))
        assert shares_speakers(plan.corpus, folds) is False
        return len(set(plan.corpus.people)), len(folds)

    with pytest.raises(InputError, match="same_speakers: true, or same_speakers: false"):
        plan_of()
    assert plan_of("same_speakers: true") == (6, 6)
    assert plan_of("same_speakers: false") == (12, 1)


def test_the_reference_goes_without_what_is_tested(tmp_path, rows):
    reference = load("timit", "demo_reference")
    both = reference[~reference.held_out][:3]
    extra = rows[:3].assign(path=saved(tmp_path, both, lambda wave: wave / 2, "mp3"))
    corpus = f"corpus={{format: csv, path: '{table(tmp_path, rows, extra)}'}}"
    study = study_of("demo", corpus, "tasks={all: all}", "audio.level=none")
    assert [name for name, why in study.findings.excluded if "under test" in why] == list(both["id"])
    assert set(study.plan.reference.speech["id"]) == set(reference["id"]) - set(both["id"])


def test_takes_of_one_sentence_are_not_copies(shared):
    data = load("emodb", shared / "corpora/emodb")
    assert len(set(data.related)) == len(data) == 535


def test_what_editors_and_spreadsheets_make_of_a_name():
    names = ["O'Neil", "O\u2019Neil", "a-1", "a\u20131", "8", "8,0"]
    assert len(set(find_usual_spellings(names).values())) == 3
