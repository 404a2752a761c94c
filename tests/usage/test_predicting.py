"""What `predict` makes of silence, speakers, channels, tables and arrays. The speech is synthetic."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from own_study import cli

import htkwrap

STORED = Path(__file__).parents[1] / "data/format1"
TIME, RANDOM = np.arange(64000) / 16000, np.random.default_rng(0)
NOT_SPEECH = {
    "zeros": 0 * TIME,
    "dither": RANDOM.integers(-1, 2, len(TIME)) / 32768,
    "hum": 0.3 * np.sin(100 * np.pi * TIME) + 0.1 * np.sin(300 * np.pi * TIME),
    "tone": 0.5 * np.sin(880 * np.pi * TIME),
    "noise": RANDOM.normal(0, 0.2, len(TIME)).clip(-1, 1),
}


@pytest.fixture(scope="module")
def data(own_cache):
    return htkwrap.load("csv", "demo_emotions")


@pytest.fixture(params=["demo", "demo_sequence", "neutral", "sequence"])
def model(request):
    return request.getfixturevalue(request.param) if "demo" in request.param else STORED / request.param


def predict(*arguments, **options):
    return htkwrap.predict(*arguments, jobs=1, **options)


def files(data):
    return data.to_frame()["path"].tolist()


@pytest.mark.parametrize("scan", [False, True])
def test_only_speech_gets_an_emotion(model, scan, data):
    rows = predict(model, [*NOT_SPEECH.values(), data.waveform(0)], rate=16000, scan=scan)
    silent = rows["label" if "label" in rows else "predicted"] == "no_speech"
    assert rows["file"].nunique() == 6
    assert (silent == (rows["file"] != "array 6")).all()
    assert rows[silent].filter(regex="^p_|probability|valence|problem").isna().all(axis=None)


def test_an_array_gives_its_files_rows(demo, data):
    from_array, from_file = predict(demo, data.waveform(3), rate=16000), predict(demo, files(data)[3])
    pd.testing.assert_frame_equal(from_array.drop(columns="file"), from_file.drop(columns="file"))
    with pytest.raises(htkwrap.HtkwrapError, match="rate="):
        predict(demo, data.waveform(3))


def test_each_side_of_a_call_has_its_own_rows(demo, data, tmp_path):
    left, right = (data.waveform(int(np.argmax(data["emotion"] == name))) for name in ("anger", "sadness"))
    call = np.c_[np.r_[left, 0 * right], np.r_[0 * left, right]] + RANDOM.normal(
        0, 2e-4, (len(left) + len(right), 2)
    )
    soundfile.write(tmp_path / "call.wav", call, 16000)
    rows = predict(demo, tmp_path / "call.wav", scan=True).query("task == 'four'")
    assert rows[["channel", "predicted"]].to_numpy().tolist() == [[1, "anger"], [2, "sadness"]]

    (tmp_path / "rows.csv").write_text(
        f"path;start;end;channel\ncall.wav;0;{len(left) / 16000:.2f};1\ncall.wav;0;1;2\n"
    )
    rows = predict(demo, tmp_path / "rows.csv").query("task == 'four'")
    assert rows[["channel", "start", "predicted"]].to_numpy().tolist() == [
        [1, 0, "anger"],
        [2, 0, "no_speech"],
    ]


def test_a_speakers_name_changes_no_answer(model, data):
    angry = data[data["emotion"] == "anger"].to_frame().assign(speaker="one person")
    named, unnamed = (predict(model, angry[columns]) for columns in (["path", "speaker"], ["path"]))
    pd.testing.assert_frame_equal(named.drop(columns="speaker"), unnamed)


def test_normalising_needs_to_know_who_speaks(demo, data):
    with pytest.raises(htkwrap.HtkwrapError, match="column speaker"):
        predict(demo, files(data)[:2], normalise=True)


def test_a_sequence_model_ignores_the_level_or_says_that_it_is_unfamiliar(demo_sequence, data, tmp_path):
    waves = [data.waveform(item) for item in range(0, len(data), 13)]
    loud, quiet = (predict(demo_sequence, [gain * each for each in waves], rate=16000) for gain in (1, 0.03))
    assert loud["familiar"].mean() > 0.7 and not quiet["familiar"].any()

    own = {"format": "csv", "path": "demo_sequences"}
    small = {"model.mixtures": 1, "augment": None, "splicing": None, "protocols.speaker_out.folds": 2}
    htkwrap.run(
        {"extends": "best_sequence", "corpus": own}, out=tmp_path, settings=small, engine="builtin", jobs=1
    )
    loud, quiet = (predict(tmp_path, [gain * each for each in waves], rate=16000) for gain in (1, 0.1))
    assert quiet["label"].tolist() == loud["label"].tolist()


def test_the_cases_of_late_audio_and_of_rare_suffixes(demo, shared):
    cases = shared / "cases"
    assert predict(demo, cases / "folder_skips_recordings/audio")["file"].nunique() == 3
    rows = predict(demo, cases / "video_audio_starts_late", scan=True).query("task == 'four'")
    assert rows[["start", "end"]].to_numpy() == pytest.approx(np.array([[4, 5.8], [7.7, 10.3]] * 2), abs=0.35)
    rows = predict(demo, cases / "video_audio_starts_late/turns.csv").query("task == 'four'")
    assert len(rows) == 2 and rows["predicted"].iloc[0] == "anger"


def test_a_speaker_is_normalised_when_asked(demo, data, tmp_path):
    own = data[data["speaker"] == "m2"]
    normalised = predict(demo, files(own), one_speaker=True)
    assert normalised["normalised"].all()
    assert np.mean(normalised.query("task == 'four'")["predicted"] == own["emotion"]) > 0.6
    assert not np.allclose(normalised["probability"], predict(demo, files(own))["probability"])

    data[(data["speaker"] == "m2") | (np.arange(120) < 2)].to_frame()[["path", "speaker"]].to_csv(
        tmp_path / "all.csv"
    )
    reply = cli(
        "predict", demo, tmp_path / "all.csv", "--normalise", "--jobs", 1, "--out", tmp_path / "p.csv"
    )
    assert "No normalisation for f1: fewer than 10 utterances" in reply.err
    rows = pd.read_csv(tmp_path / "p.csv")
    assert rows.query("speaker == 'm2'")["probability"].tolist() == normalised["probability"].tolist()
    assert (
        rows.query("speaker == 'f1'")["probability"].tolist()
        == predict(demo, files(data)[:2])["probability"].tolist()
    )


def test_enrolment_moves_what_counts_as_neutral(demo, data):
    own = data[data["speaker"] == "m2"]
    neutral, angry = (files(own[own["emotion"] == name]) for name in ("neutral", "anger"))
    right, wrong = (
        predict(demo, neutral[2:], enrol=each[:2]).query("task == 'four'") for each in (neutral, angry)
    )
    assert right["p_neutral"].mean() > wrong["p_neutral"].mean() + 0.1
    with pytest.raises(htkwrap.HtkwrapError, match="old run"):
        predict(STORED / "neutral", neutral, enrol=neutral)


def test_any_edit_of_the_index_is_noticed(demo, data, tmp_path):
    index = shutil.copytree(demo / "model", tmp_path / "model") / "model.json"
    text = index.read_text()
    index.write_text(json.dumps(json.loads(text)))  # only its spacing
    assert len(predict(tmp_path, files(data)[0])) == 2
    for old, new in [
        ('"anger"', '"joy"'),
        ("16000", "8000"),
        ('"arr_1"', '"arr_2"'),
        ('"format": 2', '"format": 1'),
    ]:
        index.write_text(text.replace(old, new))
        with pytest.raises(htkwrap.HtkwrapError, match="damaged"):
            predict(tmp_path, files(data)[0])


def test_audio_in_any_of_pythons_shapes(demo, data, tmp_path):
    expected = predict(demo, files(data)[0])
    (tmp_path / "list.csv").write_text(f"File\n{files(data)[0]}\n")
    for audio in [
        data[:1],
        data[:1].to_frame(),
        tmp_path / "list.csv",
        pd.Series(data.waveform(0)),
        data.waveform(0).tolist(),
    ]:
        assert predict(demo, audio, rate=16000)["probability"].equals(expected["probability"])
    for bad in (None, 3, pd.DataFrame({"colour": ["a.wav"]})):
        with pytest.raises(htkwrap.HtkwrapError, match=r"no audio|column path"):
            predict(demo, bad)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("format", ["csv", "textgrid", "elan", "html"])
def test_a_file_name_that_is_not_utf_8(demo, data, tmp_path, format):
    file = shutil.copy(files(data)[0], tmp_path / os.fsdecode(b"caf\xe9.wav"))
    assert not cli("predict", demo, file, "--jobs", 1, "--format", format, "--out", tmp_path / "out").error
    loaded = htkwrap.load("pattern", tmp_path, pattern="{speaker:3}*", labelled=False)
    assert set(predict(demo, file)["file"]) == {str(file)} == set(files(loaded))


def test_many_bad_rows_are_one_message_that_tells_them_apart(demo_sequence, data, tmp_path):
    (tmp_path / "rows.csv").write_text(
        "path,start,end\n" + "".join(f"{files(data)[0]},0,0.0{n}\n" for n in range(10, 18))
    )
    error = cli("predict", demo_sequence, tmp_path / "rows.csv", "--jobs", 1).error
    assert "8 faults of one kind" in error
    assert ".wav@0-0.011: too short" in error
