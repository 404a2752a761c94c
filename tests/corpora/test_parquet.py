"""Corpora as the Hugging Face hub keeps them."""

import json

import pyarrow
import pyarrow.parquet
import pytest
from corpus_checks import examine, faults, lay, read

import htkwrap
from htkwrap.data.readers.csv import read_rows_to_predict
from htkwrap.formats.table import read_embedded_files
from htkwrap.recipes.guessing.corpus import propose_corpus

AUDIO = pyarrow.struct([("bytes", pyarrow.binary()), ("path", pyarrow.string())])
CLASSES = {"_type": "ClassLabel", "names": ["neutral", "anger"]}


def shard(path, files, labels=None, feature=CLASSES, **columns):
    """`files` are pairs of bytes and a name."""
    table = pyarrow.table(
        {"audio": pyarrow.array(files, AUDIO), "emotion": labels or [1] * len(files), **columns},
        metadata={"huggingface": json.dumps({"info": {"features": {"emotion": feature}}})},
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(table, path, row_group_size=2, use_dictionary=False)
    return path


def contents(utterances):
    return {u.id: u.clips[0].path.read_bytes() for u in utterances}


def test_shards_are_one_corpus_with_its_parts(tmp_path):
    shard(tmp_path / "data/train-00000-of-00002.parquet", [(b"1", "ann_1.wav"), (b"2", "ben_1.wav")], [0, 1])
    second = shard(tmp_path / "data/train-00001-of-00002.parquet", [(b"3", "ann_2.wav")])
    shard(tmp_path / "data/test-00000-of-00001-07b5182c.parquet", [(b"4", "cy_1.wav")])
    utterances = read("csv", lay(tmp_path, "README.md", "dataset_infos.json"), pattern="{speaker}_*")
    assert contents(utterances) == {"ann_1.wav": b"1", "ben_1.wav": b"2", "ann_2.wav": b"3", "cy_1.wav": b"4"}
    assert [(u.speaker, u.emotion, u.fields["set"]) for u in utterances] == [
        ("ann", "neutral", "train"),
        ("ann", "anger", "train"),
        ("ben", "anger", "train"),
        ("cy", "anger", "test"),
    ]
    assert utterances[1].origin == f"{second}:1"
    proposal = propose_corpus(tmp_path)
    assert (proposal.path, proposal.keys, proposal.doubts) == (
        second.parent,
        {"columns": {"path": "audio"}},
        [],
    )
    assert proposal.candidates[0] == ("{speaker}_*", ["ann", "ben", "cy"])

    second.unlink()
    assert "holds 1 shards of train, which has 2" in examine("csv", tmp_path)[1].notices[0]
    shard(second, [(b"3", "ann_2.wav")], age=[30])
    assert "its columns are not those of" in faults("csv", tmp_path)


def test_names_do_not_say_where_files_are_written(tmp_path):
    names = [
        "../../../up.wav",
        str(tmp_path / "whole.wav"),
        "..\\b.wav",
        "CON",
        "x" * 999,
        "a.\0",
        "index.json",
    ]
    path = shard(tmp_path / "own/t.parquet", [(name.encode(), name) for name in names])
    with htkwrap.using(cache=tmp_path / "cache"):
        utterances = read("csv", path)
    assert sorted(contents(utterances).values()) == sorted(name.encode() for name in names)
    (step,) = (tmp_path / "cache/steps").iterdir()
    assert {u.clips[0].path.parent for u in utterances} == {step}
    assert {each.name for each in tmp_path.iterdir()} == {"own", "cache"}


def test_files_with_one_name_or_none_stay_apart(tmp_path):
    files = [(b"1", "a.wav"), (b"2", "a.wav"), (b"3", None), (b"4", "b.wav"), (None, "beside.wav")]
    path = shard(lay(tmp_path, texts={"beside.wav": "5"}) / "t.parquet", files)
    expected = {"t:1": b"1", "t:2": b"2", "t:3": b"3", "b.wav": b"4", "beside.wav": b"5"}
    for columns in ({}, {"path": "audio"}, {"path": "Audio.path"}):
        assert contents(read("csv", path, columns=columns)) == expected
    assert [row.path.read_bytes() for row in read_rows_to_predict(path)] == list(expected.values())
    assert "t.parquet:2: the path cell is empty" in faults("csv", shard(path, [files[0], None]))


def test_a_changed_table_is_unpacked_again(tmp_path):
    for content in (b"old", b"new"):
        path = shard(tmp_path / "t.parquet", [(content, "a.wav")])
        assert contents(read("csv", path)) == {"a.wav": content}


def test_bare_bytes_beside_paths_from_another_machine(tmp_path):
    table = pyarrow.table({"path": ["/gone/a.wav"], "wave": [b"1"], "emotion": ["joy"]})
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    assert contents(read("csv", tmp_path, columns={"path": "wave"})) == {"t:1": b"1"}
    with pytest.raises(htkwrap.HtkwrapError, match=r"write `columns: \{path: wave\}`"):
        htkwrap.load("csv", tmp_path)


@pytest.mark.parametrize("feature", [[CLASSES], {"_type": "Sequence", "feature": CLASSES}])
def test_a_list_of_classes(tmp_path, feature):
    path = shard(tmp_path / "t.parquet", [(b"1", "a.wav")], [[0]], feature)
    assert read("csv", path)[0].emotion == "neutral"


@pytest.mark.parametrize(
    ("labels", "feature", "expected"),
    [
        ([0, -1], CLASSES, "t.parquet:2: 'b.wav' has no emotion"),
        ([0, 2], CLASSES, "t.parquet:2: emotion is 2, but the file names only 2 classes"),
        ([0, 1], "?", "its metadata `huggingface` is damaged"),
    ],
)
def test_labels_without_a_name(tmp_path, labels, feature, expected):
    path = shard(tmp_path / "t.parquet", [(b"1", "a.wav"), (b"2", "b.wav")], labels, feature)
    assert expected in faults("csv", path)


def test_only_a_few_files_are_in_memory(tmp_path):
    size, count = 200_000, 200
    path = shard(tmp_path / "t.parquet", [(bytes([n]) * size, f"{n}.wav") for n in range(count)])
    before = pyarrow.total_allocated_bytes()
    held = [pyarrow.total_allocated_bytes() - before for _ in read_embedded_files(path, "audio")]
    assert len(held) == count
    assert max(held) < size * count / 8
