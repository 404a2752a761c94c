import os
import shutil

import numpy as np
import pytest
import soundfile
import soxr
from own_study import SEQUENCE, Study, cli, write_rows

import htkwrap
from htkwrap.core.errors import Findings, InputError
from htkwrap.data.files import collect_faults


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def by_telephone(path, rate):
    narrow = soxr.resample(soundfile.read(path)[0], 16000, 8000)
    soundfile.write(path, soxr.resample(narrow, 8000, rate), rate)


@pytest.mark.parametrize("command", ["check", "run"])
def test_everything_is_reported_at_once(study, command):
    study.audio(0).unlink()
    study.audio(5).write_bytes(b"")
    os.truncate(study.audio(10), 5000)
    soundfile.write(study.audio(15), [0.1, np.nan] * 8000, 16000, "FLOAT")
    study.audio(20).write_text("version https://git-lfs.github.com/spec/v1\n")
    soundfile.write(study.audio(25), [0.1] * 200, 16000)
    soundfile.write(study.audio(30), np.zeros(16000), 16000)
    study.rows[31]["path"] = "x" * 300
    study.rows[35]["emotion"] = "rare"
    shutil.copy(study.audio(41), study.audio(40))
    reply = cli(command, study.recipe, "--engine", "builtin", "--out", study.folder / "out")
    causes = {
        0: "no such file",
        5: "empty",
        10: "truncated",
        15: "not finite",
        20: "Git LFS",
        25: "too short",
    }
    for row, cause in (causes | {30: "digital silence", 31: "too long"}).items():
        assert any(f"labels.csv:{row + 2}: " in line and cause in line for line in reply.error.splitlines())
    assert "the class 'rare' is too small" in reply.error
    assert "is a duplicate of" in reply.out
    assert ("(all)" in reply.out) == (command == "check")
    assert not (study.folder / "out").exists()


def test_what_the_protocols_and_tasks_lack(study):
    study.rows = [row | {"emotion": row["emotion"].replace("neutral", "calm")} for row in study.rows[:20]]
    faults = study.faults({"tasks.four": ["anger", "neutral", "sadness"]})
    for cause in (
        "needs at least two speakers",
        "no neutral speech",
        "unmapped labels, which no task takes: calm",
    ):
        assert cause in faults


def test_spellings_of_speakers_and_emotions(study):
    for number, row in enumerate(study.rows):
        row["speaker"] = {"f1": "03", "f2": "3", "m1": "10"}[row["speaker"]]
        row["emotion"] = row["emotion"].title() if number % 2 else row["emotion"] + " "
    assert study.check().sum(axis=1).to_dict() == {"03": 40, "10": 20}
    counts = study.check({"corpus.distinct_speakers": True})
    assert list(counts.index) == ["03", "3", "10"]
    assert counts.shape == (3, 4)
    assert (counts == 5).all(axis=None)


def in_two_corpora(study, old, new):
    """The speaker m1 gets a corpus of his own, with `new` for `old`."""
    his = [
        row | {"emotion": row["emotion"].replace(old, new)} for row in study.rows if row["speaker"] == "m1"
    ]
    write_rows(study.folder / "calls.csv", his)
    study.rows = [row for row in study.rows if row["speaker"] != "m1"]
    write_rows(study.folder / "labels.csv", study.rows)
    return [{"format": "csv", "path": str(study.folder / name)} for name in ("labels.csv", "calls.csv")]


@pytest.mark.parametrize(
    ("old", "new", "task", "protocol"),
    [
        ("anger", "angry", "all", {"split": "speaker"}),  # a fold lacks the class
        ("happiness", "happy", "all", {"split": "random", "repeats": 1}),  # no class is too small
        ("sadness", "sad", "all", {"split": "corpus"}),
        ("sadness", "sad", ["neutral", "sadness"], {"split": "speaker"}),
        ("anger", "ang", {"anger": "anger", "other": "rest"}, {"split": "corpus"}),
    ],
)
def test_two_spellings_of_an_emotion_are_named_as_the_cause(study, old, new, task, protocol):
    def settings(first, second):
        corpora = (
            {"corpus": first, "test_corpus": second}
            if protocol["split"] == "corpus"
            else {"corpus": [first, second]}
        )
        return corpora | {"tasks": {"mine": task}, "protocols": {"test": protocol}}

    first, second = in_two_corpora(study, old, new)
    (fault,) = study.faults(settings(first, second)).splitlines()
    assert f"'{new}' in calls and '{old}' in labels are one emotion" in fault
    assert fault.endswith(f"Give calls a `merge` with {{{old}: {new}}}.")
    assert study.check(settings(first, second | {"merge": {old: new}}))[old].tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    "task",
    [
        {"anger": ["anger", "angry"], "neutral": "neutral"},
        {"neutral": "neutral", "other": "rest"},
        ["neutral", "sadness"],
    ],
)
def test_two_spellings_that_a_task_treats_alike_are_no_fault(study, task):
    settings = {"corpus": in_two_corpora(study, "anger", "angry"), "tasks": {"mine": task}}
    assert study.check(settings)["neutral"].sum() == 15


def test_two_spellings_in_the_librarys_pool(study):
    corpora = [htkwrap.load(**each) for each in in_two_corpora(study, "anger", "angry")]
    with pytest.raises(htkwrap.HtkwrapError, match="'angry' in b and 'anger' in a are one emotion"):
        htkwrap.pool(dict(zip("ab", corpora, strict=True)))


def test_two_spellings_in_sequences(tmp_path):
    study = Study(tmp_path, SEQUENCE)
    faults = study.faults({"corpus": in_two_corpora(study, "anger", "angry")})
    assert "'angry' in calls and 'anger' in labels are one emotion" in faults
    assert "too small" not in faults


@pytest.mark.parametrize(
    ("emotions", "rate", "expected"),
    [
        ({"anger", "happiness", "neutral", "sadness"}, 16000, "analysed at 8000 Hz"),
        ({"anger"}, 16000, "analysed at 8000 Hz"),
        ({"anger", "happiness", "neutral", "sadness"}, 8000, "analysed at 8000 Hz"),
        ({"anger", "happiness", "neutral"}, 8000, "analysed at 8000 Hz"),
        (set(), 16000, "nothing above 4 kHz in this file."),
    ],
)
def test_a_narrow_band_is_never_passed_over(study, emotions, rate, expected):
    for number, row in enumerate(study.rows):
        if row["emotion"] in emotions or not number:
            by_telephone(study.audio(number), rate)
    assert expected in " ".join(study.check().attrs["notices"])


@pytest.mark.parametrize("count", [1, 5])
def test_a_few_narrow_files_stop_the_run_and_are_named(study, count):
    names = [row["path"] for row in study.rows[:count]]
    for number in range(count):
        by_telephone(study.audio(number), 8000)
    faults, table = study.faults(), study.folder / "labels.csv"
    assert faults.splitlines()[:-1] == [
        f"{study.folder / name}: sampled at 8000 Hz, and most of the audio fills 16000 Hz" for name in names
    ]
    assert all(words in faults for words in ("`exclude`", "audio.sample_rate", "to 8000."))
    assert "analysed at" not in str(study.check({"corpus.exclude": names}).attrs["notices"])
    assert study.check({"audio.sample_rate": 8000}).to_numpy().sum() == 60

    with pytest.raises(htkwrap.HtkwrapError, match=r"anger_1\.wav: sampled at 8000 Hz"):
        htkwrap.load("csv", table)
    with pytest.warns(UserWarning, match=f"{count} left out"):
        assert htkwrap.load("csv", table, exclude=names).rate == 16000
    assert len(htkwrap.load("csv", table, rate=8000)) == 60


def test_one_file_lowers_the_rate_neither_as_a_class_nor_in_a_narrow_corpus(study):
    study.rows[0]["emotion"], table = "rare", study.folder / "labels.csv"
    write_rows(table, study.rows)
    by_telephone(study.audio(0), 16000)
    with pytest.warns(UserWarning, match="nothing above 4 kHz"):
        assert htkwrap.load("csv", table).rate == 16000
    for number in range(len(study.rows)):
        rate = 12000 if number else 8000
        soundfile.write(
            study.audio(number), soxr.resample(soundfile.read(study.audio(number))[0], 16000, rate), rate
        )
    with pytest.raises(htkwrap.HtkwrapError, match="at 8000 Hz, and most of the audio fills 12000 Hz"):
        htkwrap.load("csv", table)


def test_changed_audio_under_an_unchanged_name_and_date(study):
    study.check()
    before = study.audio(0).stat()
    study.audio(0).write_bytes(study.audio(0).read_bytes()[:44].ljust(before.st_size, b"\0"))
    os.utime(study.audio(0), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "digital silence" in study.faults()


def test_file_names_without_an_extension_as_labels(study):
    for path in study.folder.glob("f?/*.wav"):
        path.rename(path.with_suffix(""))
    settings = {
        "corpus": {"format": "pattern", "path": str(study.folder), "pattern": "{speaker}/{emotion}_*"}
    }
    assert study.check(settings).to_numpy().sum() == 60


@pytest.mark.parametrize("path", ["~nobody/a.csv", "absent.csv", pytest.param("x" * 300, id="long")])
def test_a_corpus_that_is_not_there(study, path):
    assert "corpus.path: there is no" in study.faults({"corpus.path": path})


def test_each_missing_corpus_has_its_lines_together(tmp_path):
    lines = cli("check", "busso_ema", "--engine", "builtin", "--data", tmp_path).error.splitlines()
    steps = ["  Get it from", "  Put it in", "  The recipe"]
    starts = ["USC's emotional", *steps, "TIMIT", *steps]
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == starts
    assert str(tmp_path / "ema") in lines[2]
    assert str(tmp_path / "timit") in lines[6]


def test_faults_stay_apart_and_whole_on_their_way_to_the_user():
    inner, outer = Findings(), Findings()
    for name in "ab":
        inner.add_fault(name, "it is broken.\nMend it.")
    with collect_faults(outer):
        inner.raise_faults()
    with pytest.raises(InputError) as error:
        outer.stop_on_faults()
    assert str(error.value) == "a: it is broken.\n  Mend it.\nb: it is broken.\n  Mend it."


def test_faults_of_a_table_of_measures(study):
    rows = [{"path": row["path"], "rate": "1,5"} for row in study.rows]
    settings = {"measures": ["scores", "table"], "corpus.table": "own.csv"}
    write_rows(study.folder / "own.csv", rows)
    assert study.check(settings).to_numpy().sum() == 60
    rows[1]["rate"] = "fast"
    write_rows(study.folder / "own.csv", [*rows[1:], rows[2]])
    faults = study.faults(settings)
    for cause in ("own.csv:2: rate: 'fast'", "no row for 'f1/anger_1.wav'", "own.csv:61: 'f1/anger_3.wav'"):
        assert cause in faults


def test_faults_of_phone_accuracy(study):
    settings = {"measures": "phone_accuracy"}
    assert "needs corpus.phones, or transcripts" in study.faults(settings)
    study.rows = [row | {"text": "Hello!"} for row in study.rows]
    study.rows[0]["text"], study.rows[1]["text"] = "", "hullo"
    (study.folder / "words").write_text("HELLO HH AH0 L XX1\n")
    faults = study.faults(settings | {"corpus.dictionary": "words"})
    for cause in (
        ":2: its phones or its text are needed",
        ":3: the word 'hullo'",
        "the phone 'xx1' is in no class",
    ):
        assert cause in faults
    for number in range(1, len(study.rows)):
        study.audio(number).with_suffix(".lab").write_text(
            f"0 {90_000_000 if number == 1 else 5_000_000} aa\n"
        )
    faults = study.faults(settings | {"corpus.phones.files": "{stem}.lab"})
    assert "anger_1.lab" in faults
    assert "its labels run to 9 s" in faults


def test_faults_of_a_table_of_sequences(study):
    study.text = SEQUENCE
    files = ["f1/anger_1", "m1/anger_1", "anger_2.wav", "absent"]
    write_rows(
        study.folder / "s.csv", [{"sequence": 1, "position": n, "file": f} for n, f in enumerate(files)]
    )
    faults = study.faults({"corpus.sequences": "s.csv"})
    for cause in (
        "s.csv:3: sequence 1 has more than one speaker",
        "s.csv:4: 'anger_2.wav' fits 3",
        "s.csv:5:",
    ):
        assert cause in faults


def test_faults_of_timed_rows(tmp_path):
    study = Study(tmp_path, SEQUENCE)
    study.rows[0]["end"], study.rows[9]["start"] = "60", "0.2"
    faults = study.faults()
    assert "goes past the end of the audio" in faults
    assert "labels.csv:11: starts at 0.2 s" in faults
