"""Small corpora in the shapes of public ones, each from its recipe to its checked data."""

import pytest

import htkwrap
from htkwrap.core.errors import Findings
from htkwrap.data.reading import read_source
from htkwrap.recipes.loading import load_recipe
from htkwrap.recipes.locations import resolve_paths
from htkwrap.runtime.progress import Progress

TWELVE = {
    "table_audio_elsewhere/msp": {"corpus.audio_folder": "../Audios"},
    "table_audio_elsewhere/crema": {"corpus.audio_folder": "../AudioWAV", "corpus.pattern": "{speaker}_*"},
    "table_audio_elsewhere/meld": {},
    "table_jsonl/r": {},
    "table_unknown_speaker/blank": {},
    "table_unknown_speaker/child": {},
    "speakers_table_headings/r": {},
    "group_column/r": {},
    "path_dot/r": {},
    "label_studio_upload_names/r": {},
    "parquet_class_names/r": {},
    "parquet_embedded_audio/r": {},
    "regions_in_a_cell/csv": {},
    "regions_in_a_cell/json": {},
    "regions_in_a_cell/events": {},
    "rttm_name_with_blank/r": {},
}


def utterances(shared, case):
    corpus = resolve_paths(load_recipe(shared / f"cases/{case}.yaml"), shared, Progress()).corpus
    found = read_source(corpus, findings := Findings())
    assert findings.faults == []
    return found


def check(shared, case, **settings):
    return htkwrap.check(shared / f"cases/{case}.yaml", engine="builtin", settings=settings)


@pytest.mark.parametrize("case", TWELVE)
def test_twelve_items_of_two_speakers(shared, case):
    assert check(shared, case, **TWELVE[case]).to_numpy().tolist() == [[3, 3], [3, 3]]


@pytest.mark.parametrize(
    "case",
    [
        "textgrid_negative_start/r",
        "textgrid_refused/r",
        "timeline_formats/audacity",
        "timeline_formats/elan",
        "timeline_formats/rttm",
    ],
)
def test_anger_and_then_neutral(shared, case):
    timelines = {
        tuple((round(a, 3), round(b, 3), c) for a, b, c in u.timeline) for u in utterances(shared, case)
    }
    assert timelines == {((0, 0.5, "anger"), (0.5, 1, "neutral"))}
    assert list(check(shared, case).columns) == ["anger", "neutral"]


@pytest.mark.parametrize("case", ["parquet_class_names/r", "parquet_embedded_audio/r"])
def test_classes_have_their_names(shared, case):
    assert [u.emotion for u in utterances(shared, case)] == (["anger"] * 3 + ["neutral"] * 3) * 2


@pytest.mark.parametrize("case", ["csv", "json", "events"])
def test_regions_are_timed_items(shared, case):
    found = [(u.clips[0][1:3], u.emotion) for u in utterances(shared, f"regions_in_a_cell/{case}")]
    assert found == [(((50 + n) / 1000, 0.75), "anger" if n % 6 < 3 else "neutral") for n in range(12)]


def test_speakers(shared):
    def people(case):
        return {(u.speaker, u.gender) for u in utterances(shared, case)}

    assert people("speakers_table_headings/r") == {("1", "male"), ("2", "female")}
    assert people("table_unknown_speaker/child") == {("s1", "male"), ("s2", "other")}
    assert people("table_unknown_speaker/unknown") == {("s1", ""), ("s2", ""), ("", "")}
    assert len(people("speaker_leading_zero/r")) == 2
    assert {u.fields["session"] for u in utterances(shared, "group_column/r")} == {"day0", "day1", "day2"}
    assert check(shared, "table_unknown_speaker/none").to_numpy().sum() == 12


def test_short_segments_are_named_by_file_and_line(shared):
    with pytest.raises(htkwrap.HtkwrapError, match=r"labels\.csv:2: 1_0\.lab:1"):
        check(shared, "short_segments/r")
