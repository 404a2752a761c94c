"""Which corpora `sequences: auto` splices."""

import pytest
from corpus_checks import lay, table
from running import study_of

from htkwrap.data.reading import choose_sequences
from htkwrap.data.sources import Corpus

SHAPES = {
    "whole files": (["a.wav,ann,joy,,", "b.wav,ann,anger,,"], "spliced"),
    "trimmed files": (["a.wav,ann,joy,0.1,0.9", "b.wav,ann,anger,0.1,0.9"], "spliced"),
    "a recording for each emotion": (
        ["a.wav,ann,joy,0,0.5", "a.wav,ann,joy,0.5,1", "b.wav,ann,anger,0,1"],
        "spliced",
    ),
    "timed rows": (["a.wav,ann,joy,0,0.5", "a.wav,ann,anger,0.5,1", "b.wav,ann,anger,,"], None),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_only_single_utterances_are_spliced(tmp_path, shape):
    rows, expected = SHAPES[shape]
    path = table(tmp_path, "path,speaker,emotion,start,end", *rows)
    assert choose_sequences(Corpus(format="csv", path=str(path))) == expected


def test_label_files_are_timelines(tmp_path):
    path = table(lay(tmp_path, texts={"a.txt": "0\t1\tjoy"}), "path", "a.wav")
    assert choose_sequences(Corpus(format="csv", path=str(path), timeline={"files": "{stem}.txt"})) is None


@pytest.mark.parametrize(
    ("path", "own", "expected"),
    [
        ("demo_sequences", [], None),
        ("demo_emotions", [], "spliced"),
        ("demo_sequences", ["corpus.sequences=spliced"], "spliced"),
    ],
)
def test_own_timelines_do_not_inherit_splicing(path, own, expected):
    plan = study_of({"extends": "best_sequence", "corpus": {"format": "csv", "path": path}}, *own).plan
    assert plan.recipe.corpus.sequences == expected
    assert any(len(item.clips) > 1 for item in plan.corpus.utterances) == bool(expected)
