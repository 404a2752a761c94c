"""Times too large to count in samples."""

from pathlib import Path

import pytest
from own_study import Study, cli

import htkwrap

MODEL = Path(__file__).parents[1] / "data/format1/neutral"
PAST_THE_END = "past the end of the audio"


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


@pytest.mark.parametrize(("headings", "times"), [("start,end", "0,1e308"), ("start,duration", "1e308,1e308")])
def test_in_a_table(study, headings, times):
    table = study.folder / "timed.csv"
    table.write_text(f"path,speaker,emotion,{headings}\n{study.audio(0)},f1,anger,{times}\n")
    assert PAST_THE_END in cli("predict", MODEL, table, "--jobs", 1).error
    with pytest.raises(htkwrap.HtkwrapError, match=PAST_THE_END):
        htkwrap.load("csv", table)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("turns.rttm", "SPEAKER talk 1 0 1e308 <NA> <NA> A <NA> <NA>\n"),
        ("turns.json", '{"segments": [{"start": 0, "end": 1e308, "speaker": "A"}]}'),
        ("turns.csv", "speaker,start,end\nA,0,1e308\n"),
    ],
)
def test_in_a_file_of_turns(study, name, text):
    recording = study.audio(0).rename(study.folder / "talk.wav")
    (study.folder / name).write_text(text)
    assert PAST_THE_END in cli("predict", MODEL, recording, "--turns", study.folder / name, "--jobs", 1).error


def test_in_a_label_file(study):
    study.audio(0).with_suffix(".txt").write_text("0\t1e308\tanger\n")
    table = study.folder / "one.csv"
    table.write_text(f"path,speaker\n{study.audio(0)},f1\n")
    with pytest.raises(htkwrap.HtkwrapError, match=r"its labels run to 1e\+308 s, past the end"):
        htkwrap.load("csv", table, timeline={"files": "{stem}.txt"})
