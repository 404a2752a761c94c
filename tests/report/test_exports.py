import io
import os

import pandas as pd
import pytest
from disk import room_for
from made_up import call_table, tone

from htkwrap.core.errors import HtkwrapError
from htkwrap.formats.elan import read_elan
from htkwrap.formats.label_files import read_audacity
from htkwrap.formats.textgrid import read_textgrid
from htkwrap.report.exporting import FORMATS, export

AWKWARD = '</script><b>"怒" & ]]>'


@pytest.fixture
def table(tmp_path):
    return call_table(tone(tmp_path / "audio/call #1 100%.wav"), AWKWARD)


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def spans(intervals):
    return [interval[:3] for interval in intervals if interval.label]


@pytest.mark.parametrize(("format", "read"), [("textgrid", read_textgrid), ("elan", read_elan)])
def test_a_tier_for_each_channel_and_dimension(table, tmp_path, format, read):
    export(table, format, tmp_path / "out")
    (path,) = (tmp_path / "out").iterdir()
    assert {tier.name: spans(tier.intervals) for tier in read(path)} == {
        "emotion (channel 1)": [(0.25, 1, "neutral?"), (2, 2.5, f"{AWKWARD}?")],
        "valence (channel 1)": [(0.25, 1, "0.00"), (2, 2.5, "-0.80")],
        "arousal (channel 1)": [(0.25, 1, "0.30"), (2, 2.5, "0.90")],
        "emotion (channel 2)": [(0.5, 2.25, "joy?")],
        "valence (channel 2)": [(0.5, 2.25, "0.70")],
        "emotion (channel 3)": [(0, 4, "no_speech")],
    }


def test_audacity_labels_name_their_track_only_among_several(table, tmp_path):
    export(table, "audacity", tmp_path / "all.txt")
    assert spans(read_audacity(tmp_path / "all.txt"))[:2] == [
        (0, 4, "emotion (channel 3): no_speech"),
        (0.25, 1, "emotion (channel 1): neutral?"),
    ]
    export(table[:1].assign(label="a\tb\nc"), "audacity", tmp_path / "one.txt")
    assert (tmp_path / "one.txt").read_text() == "0.250000\t1.000000\ta b c?\n"


def test_overlapping_rows_targets_and_like_names_are_all_kept(tmp_path):
    files = [str(tone(tmp_path / name)) for name in ("a.wav", "a.flac", "a.wav.wav")]
    rows = [(files[0], "four", 0, 3, "anger", None), (files[0], "four", 1, 4, "joy", None)]
    rows += [
        (files[0], "intensity", 0, 3, None, 1.5),
        *((file, "four", 0, 4, "joy", None) for file in files[1:]),
    ]
    table = pd.DataFrame(rows, columns=["file", "task", "start", "end", "predicted", "value"])
    bad = pd.DataFrame({"file": ["absent.wav"], "problem": "no such file"})
    export(pd.concat([table, bad]).assign(system="best"), "textgrid", tmp_path / "out")
    assert len(everything(tmp_path / "out")) == 3
    assert {tier.name: spans(tier.intervals) for tier in read_textgrid(tmp_path / "out/a.wav.TextGrid")} == {
        "four": [(0, 3, "anger?")],
        "four #2": [(1, 4, "joy?")],
        "intensity": [(0, 3, "1.50")],
    }


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("\n", ",mine\n"),
        lambda text: text.replace("joy", "sad"),
        lambda text: text + text.splitlines()[-1],
        lambda text: text[: text.rindex("\n", 0, -1) + 1],
    ],
)
def test_predictions_are_replaced_until_the_user_edits_them(table, tmp_path, edit):
    out = tmp_path / "p.csv"
    export(table[:1], "csv", out)
    export(table, "csv", out)
    assert len(pd.read_csv(out)) == len(table)
    before = out.stat()
    out.write_text(edited := edit(out.read_text("utf-8")), "utf-8")
    os.utime(out, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(HtkwrapError, match="left alone"):
        export(table, "csv", out)
    assert out.read_text("utf-8") == edited


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_name_that_is_not_utf8(table, tmp_path, format):
    audio = tone(tmp_path / "a.wav").rename(tmp_path / os.fsdecode(b"caf\xe9.wav"))
    export(table.assign(file=pd.Series([str(audio)] * len(table), dtype=object)), format, tmp_path / "out")
    (written,) = [tmp_path / "out"] if format == "csv" else (tmp_path / "out").glob("*.*[!s]")
    assert "neutral" in written.read_text("utf-8")


def test_a_link_is_written_through_and_a_pipe_into(table, tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "real.csv")
    for rows in (table[:1], table):
        export(rows, "csv", tmp_path / "link.csv")
    os.mkfifo(tmp_path / "pipe")
    with io.FileIO(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        export(table, "csv", tmp_path / "pipe")
        assert pipe.read() == (tmp_path / "real.csv").read_bytes()


@pytest.mark.parametrize("format", FORMATS)
def test_a_full_disk_changes_nothing_and_blocks_no_retry(table, tmp_path, format):
    small, out = call_table(tone(tmp_path / "audio/small.wav"))[:1], tmp_path / "out"
    export(small, format, out if format == "csv" else tmp_path / "sample")
    room = max(len(content) for path, content in everything(tmp_path).items() if path.suffix != ".wav") + 20
    before, both = everything(tmp_path), pd.concat([small, table])
    with pytest.raises(HtkwrapError, match="Make room"), room_for(room):
        export(both, format, out)
    assert everything(tmp_path) == before
    export(both, format, out)
    assert everything(tmp_path) != before


@pytest.mark.parametrize("format", FORMATS[1:])
def test_a_file_in_the_way_stops_all_of_them(table, tmp_path, format):
    export(table, format, tmp_path / "audio")
    both = pd.concat([call_table(tone(tmp_path / "audio/other.wav")), table])
    before = everything(tmp_path)
    with pytest.raises(HtkwrapError, match="left alone"):
        export(both, format, tmp_path / "audio")
    assert everything(tmp_path) == before
