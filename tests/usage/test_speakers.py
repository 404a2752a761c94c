"""`--speakers`, on real conversations. The segmentation model comes from the hub."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from own_study import cli

import htkwrap
from htkwrap import HtkwrapError
from htkwrap.audio import survey
from htkwrap.recordings import turns as turn_splitting
from htkwrap.recordings.segmentation import open_segmentation_model

RATE = 16000


@pytest.fixture(scope="module")
def segmentation():
    if not find_spec("onnxruntime"):
        pytest.skip("needs the extra `speakers`")
    try:
        open_segmentation_model()
    except HtkwrapError as error:
        pytest.skip(f"needs the model hub: {error}")


@pytest.fixture(scope="module")
def call(segmentation, shared):
    """A minute of a call mixed into one channel, and who speaks in each tenth of a second."""
    file = shared / "corpora/conversations/spokenwoz/MUL1423.opus"
    samples, rate = soundfile.read(file, always_2d=True)
    fields = [line.split() for line in file.with_suffix(".rttm").read_text().splitlines()]
    turns = [(float(each[3]), float(each[3]) + float(each[4]), each[7]) for each in fields]
    return soxr.resample(samples.mean(axis=1), rate, RATE)[: 60 * RATE], mark(turns)


@pytest.fixture(scope="module")
def model(demo, tmp_path_factory):
    """Any model that takes telephone speech."""
    model, folder = htkwrap.Model.load(demo), tmp_path_factory.mktemp("model")
    model.telephone = True
    model.save(folder)
    return folder


def mark(turns):
    names = np.full(600, "", object)
    for start, end, name in turns:
        names[round(10 * start) : round(10 * end)] = name
    return names


def write_on_two_sides(path, samples, truth, leak):
    """Each person has a channel, and is heard on the other one at `leak` times the amplitude."""
    is_first = np.repeat(truth == next(filter(None, truth)), RATE // 10)
    sides = np.column_stack([samples * np.where(is_first, 1, leak), samples * np.where(is_first, leak, 1)])
    soundfile.write(path, sides, RATE)


def measure_purity(rows, truth):
    found = mark(rows[["start", "end", "speaker"]].to_numpy())
    both = (found != "") & (truth != "")
    assert both.sum() > 0.8 * (truth != "").sum()
    counts = pd.crosstab(found[both], truth[both]).to_numpy()
    return max(np.trace(counts), np.trace(counts[::-1])) / counts.sum()


def test_turns_are_found_and_can_be_corrected_and_given_back(model, call, tmp_path):
    samples, truth = call
    soundfile.write(audio := tmp_path / "call.wav", samples, RATE)
    options = ["--format", "textgrid", "--out", tmp_path / "turns", "--summary", tmp_path / "people.csv"]
    assert not cli("predict", model, audio, "--speakers", 2, *options).error
    people = pd.read_csv(tmp_path / "people.csv")
    assert people["speaker"].tolist() == ["SPEAKER_00", "SPEAKER_01"]

    (grid := tmp_path / "turns/call.TextGrid").write_text(grid.read_text().replace("SPEAKER_00", "Ann"))
    rows, again = htkwrap.Model.load(model).summarise(audio, turns=grid)
    assert again["speaker"].tolist() == ["Ann", "SPEAKER_01"]
    assert again["seconds"].to_numpy() == pytest.approx(people["seconds"], abs=0.05)
    assert measure_purity(rows, truth) > 0.92


@pytest.mark.parametrize("leak", [0.03, 0.2, 0.3, 0.4])
def test_each_side_of_a_call_is_one_person_despite_crosstalk(leak, model, call, tmp_path):
    samples, truth = call
    write_on_two_sides(tmp_path / "call.wav", samples, truth, leak)
    rows = htkwrap.predict(model, tmp_path / "call.wav", speakers=2)
    if leak < 0.3:  # with more, the channels may count as one
        assert rows.groupby("speaker")["channel"].unique().map(list).tolist() == [[1], [2]]
    assert measure_purity(rows, truth) > 0.95
    assert rows["masked"].mean() < 0.1


@pytest.mark.parametrize("leak", [0.0, 0.1, 0.3])
def test_a_scanned_side_gets_none_of_what_it_overhears(leak, model, call, tmp_path):
    samples, truth = call
    write_on_two_sides(tmp_path / "call.wav", samples, truth, leak)
    rows = htkwrap.predict(model, tmp_path / "call.wav", scan=True)
    assert measure_purity(rows.assign(speaker=rows["channel"].astype(str)), truth) > 0.9
    assert rows["masked"].mean() < 0.2


def test_two_who_speak_at_once_on_clean_sides_lose_nothing(model, call, tmp_path):
    sides = np.column_stack([call[0][: 30 * RATE], call[0][30 * RATE :]])
    soundfile.write(tmp_path / "call.wav", sides, RATE)
    together = htkwrap.Model.load(model).summarise(tmp_path / "call.wav", scan=True)[1]
    alone = htkwrap.Model.load(model).summarise(list(sides.T), rate=RATE, scan=True)[1]
    assert together["seconds"].to_numpy() == pytest.approx(alone["seconds"], rel=0.02)


def test_a_recording_past_the_limit_is_refused_without_decoding_it(model, call, tmp_path, monkeypatch):
    monkeypatch.setattr(turn_splitting, "LONGEST_DIARISED", 20)
    monkeypatch.setattr(survey, "BATCH_BYTES", 0)
    soundfile.write(tmp_path / "long.flac", call[0], RATE)
    with monkeypatch.context() as patch:
        patch.setattr(htkwrap.audio, "locate_clip", None)
        rows = htkwrap.predict(model, tmp_path / "long.flac", speakers=2, jobs=1)
    assert rows["problem"].tolist() == [turn_splitting.TOO_LONG]


@pytest.mark.parametrize("seconds", [0.05, 1.5, 11])
def test_silence_and_short_recordings_get_their_row(seconds, model, call):
    for samples in (np.zeros(round(seconds * RATE)), call[0][5 * RATE :][: round(seconds * RATE)]):
        rows, summary = htkwrap.Model.load(model).summarise(samples, rate=RATE, speakers=3)
        assert len(rows) and len(summary)
        assert samples.any() or summary["seconds"].sum() == 0


@pytest.mark.parametrize(
    "options, message",
    [
        ({"speakers": 0}, "from 1 to 8"),
        ({"speakers": "two"}, "from 1 to 8"),
        ({"speakers": 2, "turns": "talk.rttm"}, "Choose one"),
        ({"speakers": 2, "tiers": "Ann"}, "--tier names"),
    ],
)
def test_options_that_cannot_be_meant(options, message, demo):
    with pytest.raises(HtkwrapError, match=message):
        htkwrap.predict(demo, np.zeros(RATE), rate=RATE, **options)
