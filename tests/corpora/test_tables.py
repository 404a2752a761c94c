"""Tables of every kind, and their headings, times and speakers."""

import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from corpus_checks import examine, faults, lay, read, table

from htkwrap.core.errors import Findings, InputError
from htkwrap.data.measure_tables import read_measures
from htkwrap.data.readers.csv import read_rows_to_predict
from htkwrap.data.sources import Corpus
from htkwrap.formats.table import parse_seconds

WORKBOOKS = Path(__file__).parent / "workbooks"
ROWS = [
    {"path": "a.wav", "emotion": "Ärger", "speaker": 7, "start": 0.5, "end": 83.5, "arousal": 1.234},
    {"path": "b.wav", "emotion": "joy", "speaker": 7.0, "start": None, "end": None, "arousal": -2},
]
EXPECTED = [("a.wav@0.5-83.5", "ärger", "7", {"arousal": "1.234"}), ("b.wav", "joy", "7", {"arousal": "-2"})]


def summary(path, **keys):
    return [(u.id, u.emotion, u.speaker, u.fields) for u in read("csv", path, **keys)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.jsonl", "\n\n".join(map(json.dumps, ROWS))),
        ("t.json", "\n".join(map(json.dumps, ROWS))),
        ("t.json", json.dumps(ROWS, indent=1)),
        ("t.json", json.dumps({"version": 1, "data": ROWS})),
        (
            "t.txt",
            "path\temotion\tspeaker\tstart\tend\tarousal\r\na.wav\tÄrger\t7\t0,5\t1:23,5\t1,234\r\n"
            "b.wav\tjoy\t7\tNA\tNA\t\N{MINUS SIGN}2",
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_tables_of_text(tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding)
    assert summary(tmp_path / name) == EXPECTED


def test_parquet_with_timedeltas(tmp_path):
    import pyarrow.parquet

    times = {"start": timedelta(seconds=0.5), "end": timedelta(seconds=83.5)}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([ROWS[0] | times, ROWS[1]]), tmp_path / "t.parquet")
    assert summary(tmp_path) == EXPECTED


@pytest.mark.parametrize("name", ["labels.xlsx", "labels.ods"])
def test_workbooks(name):
    """Each has a sheet of notes first, and a title. The .xlsx has a clock time and a merged speaker cell."""
    assert summary(WORKBOOKS / name, sheet="wave 1") == EXPECTED
    assert "wave 1, wave 2. Set `sheet`" in faults("csv", WORKBOOKS / name)


def test_decimal_commas_in_text_cells_beside_numbers(tmp_path):
    """The workbook has the text cells 0,5 and 1,234 and 2,125, and the numbers 83.5 and 1.234."""
    rows = [ROWS[0] | {"start": "0,5", "arousal": "1,234"}, ROWS[1] | {"start": 1.234, "end": "2,125"}]
    lay(tmp_path, texts={"t.json": json.dumps(rows)})
    for path in (WORKBOOKS / "commas.xlsx", tmp_path / "t.json"):
        assert summary(path) == [EXPECTED[0], ("b.wav@1.234-2.125", *EXPECTED[1][1:])]
    lay(tmp_path, texts={"t.json": json.dumps(rows[1:])})
    assert "'2,125' is ambiguous" in faults("csv", tmp_path / "t.json")


@pytest.mark.parametrize("name", ["t.xlsx", "t.ods", "t.parquet", "t.jsonl"])
@pytest.mark.parametrize("text", ["", "path,emotion\na.wav,joy", "[1]", "[" * 5000])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name, text):
    assert faults("csv", lay(tmp_path, texts={name: text}) / name).startswith(str(tmp_path / name))


def test_nested_json_under_ids(tmp_path):
    rows = {
        "u1": {"audio": {"path": "a.wav"}, "labels": ["joy"]},
        "u2": {"audio": {"path": "b.wav"}, "labels": ["fear"]},
    }
    lay(tmp_path, texts={"t.json": json.dumps(rows)})
    utterances = read("csv", tmp_path, columns={"path": "audio.path", "emotion": "labels", "speaker": "id"})
    assert [(u.id, u.emotion, u.speaker) for u in utterances] == [
        ("a.wav", "joy", "u1"),
        ("b.wav", "fear", "u2"),
    ]


def test_clock_times():
    seconds = {"1:23.5": 83.5, "00:20:57,256": 1257.256, "0 days 00:00:00.034000": 0.034, "0 days": 0}
    seconds |= {"1 days 01:00:00": 90000, "90:00": 5400, "250 ms": 0.25, "1,5 s": 1.5}
    assert {text: parse_seconds(text) for text in seconds} == seconds
    for text in ("1:75", "00:01:02:12", "1:2:3 PM", "-1:00", "1,234", "soon"):
        with pytest.raises(ValueError, match=text):
            parse_seconds(text)


@pytest.mark.parametrize(
    ("headings", "cells", "keys"),
    [
        ("start (s),end (s)", "1.5,2", {}),
        ("Start Time,end time", "0:01.5,0:02", {}),
        ("StartTime,EndTime", "1.5,2", {}),
        ("start_ms,stop [ms]", "1500,2000", {}),
        ("Begin Time - ss.msec,End Time - ss.msec", "1.5,2", {}),
        ("Begin Time - msec,End Time - hh:mm:ss.ms", "1500,00:00:02.000", {}),
        ("onset,offset,duration", "1.5,2,0.5", {}),
        ("offset,duration", "1.5,0.5", {}),
        ("start_sample,end_sample", "24000,32000", {"units_per_second": 16000}),
        ("a (ms),b (ms)", "1500,2000", {"columns": {"start": "a (ms)", "end": "B (ms)"}}),
        ("start,end,speech_start,speech_end", "1.5,2,1.6,1.9", {}),
    ],
)
def test_times_under_any_heading(tmp_path, headings, cells, keys):
    (utterance,) = read("csv", table(tmp_path, f"path,emotion,{headings}", f"a.wav,joy,{cells}"), **keys)
    assert utterance.clips[0][1:3] == (1.5, 2)


@pytest.mark.parametrize(
    ("headings", "expected"),
    [
        ("start_frame,end_frame", "units_per_second"),
        ("speech start,speech end", "look like times"),
        ("from,to", "look like times"),
        ("onset,begin", "the start could be"),
        ("start time,other", "give both start and end"),
    ],
)
def test_doubtful_times_are_refused_until_the_recipe_decides(tmp_path, headings, expected):
    path = table(tmp_path, f"path,emotion,{headings}", "a.wav,joy,1,2")
    assert expected in faults("csv", path)
    assert read("csv", path, columns={"start": "none", "end": "none"})[0].clips[0][1:3] == (0, None)


def test_audformat_leaves_the_end_open(tmp_path):
    path = table(tmp_path, "file,start,end,emotion", "a.wav,0 days,,joy", "b.wav,0 days 00:00:01,NaT,joy")
    assert [u.clips[0][1:3] for u in read("csv", path, columns={"path": "file"})] == [(0, None), (1, None)]


def test_channels(tmp_path):
    path = table(tmp_path, "path,channel,speaker", "call.wav,2,ben", "call.wav,left,ann", "b.wav,1,Unknown")
    rows = [(file.name, turn.channel, turn.speaker) for file, turn in read_rows_to_predict(path)]
    assert rows == [("call.wav", 1, "ben"), ("call.wav", 0, "ann"), ("b.wav", 0, "")]
    path = table(tmp_path, "path,emotion,channel", "a.wav,joy,0", "b.wav,joy,song")
    assert faults("csv", path).count("count from 1") == 2
    assert read("csv", path, columns={"channel": "none"})[1].fields == {"channel": "song"}


def test_templates_and_fields(tmp_path):
    path = table(tmp_path, "Show,Nr,Actor,emotion,Vote,EmoAct", "x,7,Ann,acted,heard,2.5")
    columns = {
        "path": "{Show}/{nr:03}_loud.wav",
        "speaker": "{Show}-{Actor}",
        "emotion": "vote",
        "arousal": "EmoAct",
    }
    (only,) = read("csv", path, columns=columns, pattern="*_{level}")
    assert (only.id, only.speaker, only.emotion) == ("x/007_loud.wav", "x-Ann", "heard")
    assert (only.fields["arousal"], only.fields["level"], only.fields["show"]) == ("2.5", "loud", "x")
    assert "no column headed 'Take'" in faults("csv", path, columns={"path": "{Take}.wav"})
    with pytest.raises(ValueError, match="did you mean 'speaker'"):
        read("csv", path, columns={"speeker": "Actor"})


def test_unknown_speakers_and_other_genders(tmp_path):
    cells = [",f", "Unknown,Male.", "UNKNOWN,Unknown", "n/a,", "NA,child", "NA,"]
    path = table(
        tmp_path, "path,emotion,speaker,gender", *(f"{n}.wav,joy,{each}" for n, each in enumerate(cells))
    )
    utterances, findings = examine("csv", path)
    assert [u.speaker for u in utterances] == ["", "", "", "", "NA", "NA"]
    assert [u.gender for u in utterances] == ["female", "male", "", "", "other", "other"]
    assert (findings.faults, findings.notices) == ([], [f"{path}: these genders count as other: child."])


def test_rows_without_an_emotion(tmp_path):
    path = table(tmp_path, "path,emotion", "a.wav,joy", "b.wav,")
    assert "t.csv:3: 'b.wav' has no emotion" in faults("csv", path)
    assert len(read("csv", path, exclude="b.wav")) == len(read("csv", path, emotions="joy")) == 1


def test_the_table_of_speakers_has_its_own_headings(tmp_path):
    path = table(tmp_path, "path,emotion,Who", "a.wav,joy,1", "b.wav,joy,2")
    people = lay(tmp_path, texts={"p.csv": "ActorID,Age,Sex\n1,40,Male\n2,30,Female"}) / "p.csv"
    keys = {"speakers": str(people), "columns": {"speaker": "Who", "gender": "Sex"}}
    assert "speaker_columns" in faults("csv", path, **keys)
    utterances = read("csv", path, speaker_columns={"speaker": "ActorID"}, **keys)
    assert [(u.gender, u.fields["age"]) for u in utterances] == [("male", "40"), ("female", "30")]


@pytest.mark.parametrize(
    "text",
    [
        "name;frameTime;F0;loudness;class\n'wav/a';0.0;1.5e+01;2;1\n'b';0.0;?;4;2",
        "file,start,end,F0,loudness\n/else/wav/b.wav,0 days,0 days 00:00:01,,4\nwav/a.wav,0 days,0 days 00:00:01,15,2",  # noqa: E501
        "id,note,path,F0,arousal,loudness\n1,fine,a.wav,15,3,2\n2,take 2,b.wav,NaN,1,4",
    ],
)
def test_a_table_of_measures_holds_nothing_but_measures(tmp_path, text):
    utterances = read("csv", table(tmp_path, "path,emotion", "wav/a.wav,joy", "wav/b.wav,joy"))
    corpus = Corpus(format="csv", path=".", table=str(lay(tmp_path, texts={"m.csv": text}) / "m.csv"))
    names, values = read_measures(corpus, utterances, findings := Findings(), withheld=["arousal"])
    assert (names, findings.faults) == (["f0", "loudness"], [])
    np.testing.assert_array_equal(values, [[15, 2], [np.nan, 4]])


def test_thousands_of_measures_under_whole_paths(tmp_path):
    path = table(tmp_path / "labels", "path,emotion", "../wav/a.wav,joy")
    names = [f"pcm_fftMag_spectral_{number:04}" for number in range(6373)]
    lay(tmp_path, texts={"m.csv": f"file,{','.join(names)}\n{tmp_path}/wav/a.wav" + ",0.5" * len(names)})
    corpus = Corpus(format="csv", path=".", table=str(tmp_path / "m.csv"))
    _, values = read_measures(corpus, read("csv", path), Findings())
    assert values.tolist() == [[0.5] * len(names)]


def test_many_faults_of_one_kind_are_one_message(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    findings = Findings()
    findings.advise("my t.csv", "no such file", "Set audio_folder.")
    for line in range(1200):
        findings.add_fault(
            f"my t.csv:{line}: /my audio/take {'x' * (line % 9)} of {line}.wav", "no such file"
        )
    findings.add_fault("my t.csv:7: /my audio/b.wav", "an empty file")
    with pytest.raises(InputError) as error:
        findings.stop_on_faults()
    count, *examples, advice, other, listing = str(error.value).splitlines()
    assert (count, len(examples), advice) == ("1,200 faults of one kind, such as:", 3, "  Set audio_folder.")
    assert other == findings.faults[-1]
    assert Path(listing.partition(" listed in ")[2]).read_text().splitlines() == findings.faults
