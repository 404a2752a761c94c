"""Label Studio's exports, and other tables with timed labels in a cell."""

import json

import pytest
from corpus_checks import examine, faults, lay, read, table

from htkwrap.data.readers.csv import read_rows_to_predict

ANGER = {"start": 0.5, "end": 1.234, "labels": ["anger"], "channel": 0}
JOY = {"start": 2, "end": 3, "labels": ["joy"]}


def saved(folder, *rows):
    return lay(folder, texts={"t.json": json.dumps(rows)}) / "t.json"


def items(path, **keys):
    return [(u.id, u.emotion) for u in read("csv", path, **keys)]


def task(name, *annotations, **more):
    return {"id": 1, "data": {"path": name}, "annotations": list(annotations), **more}


def annotation(cancelled=False, **controls):
    results = [{"from_name": name, "value": value} for name, values in controls.items() for value in values]
    return {"completed_by": 1, "was_cancelled": cancelled, "result": results}


def test_each_region_is_an_item(tmp_path):
    cell = json.dumps([JOY | {"speaker": "ben"}, ANGER]).replace('"', '""')
    path = table(tmp_path, "path;speaker;age;emotion", f'a.wav;ann;0,5;"{cell}"', "b.wav;ann;1;fear")
    assert items(path) == [("a.wav@0.5-1.234", "anger"), ("a.wav@2-3", "joy"), ("b.wav", "fear")]
    assert [u.speaker for u in read("csv", path)] == ["ann", "ben", "ann"]
    assert [row.path.name for row in read_rows_to_predict(path)] == ["a.wav", "b.wav"]


def test_tasks_without_their_predictions_and_cancelled_annotations(tmp_path):
    guesses = [{"result": annotation(label=[JOY])["result"]}]
    first = task("a.wav", annotation(True, label=[JOY]), annotation(label=[ANGER]), predictions=guesses)
    path, columns = saved(tmp_path, first, task("b.wav")), {"path": "data.path"}
    assert "'b.wav' has no emotion" in faults("csv", path, columns=columns)
    assert items(path, columns=columns, exclude="b.wav") == [("a.wav@0.5-1.234", "anger")]


def test_a_choice_for_the_whole_file_and_several_controls(tmp_path):
    own = annotation(mood=[{"choices": ["fear"]}], heard=[ANGER], meant=[JOY])
    path, columns = saved(tmp_path, task("a.wav", own)), {"path": "data.path"}
    assert "heard and meant each list regions" in faults("csv", path, columns=columns)
    assert items(path, columns=columns | {"emotion": "meant"}) == [("a.wav@2-3", "joy")]
    assert items(path, columns=columns | {"emotion": "mood"}) == [("a.wav", "fear")]


def test_regions_of_something_else_leave_the_items_whole(tmp_path):
    path = saved(tmp_path, {"path": "joy_1.wav", "words": [ANGER]})
    assert items(path, pattern="{emotion}_*") == [("joy_1.wav", "joy")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"emotion": []}, "'a.wav' has no emotion"),
        ({"emotion": [JOY | {"labels": []}]}, "'a.wav@2-3' has no emotion"),
        ({"emotion": [JOY | {"labels": ["joy", "fear"]}]}, "the region at 2 has 2 labels"),
        ({"emotion": [JOY | {"end": 1}]}, "expected 0 <= start < end"),
        ({"emotion": [JOY | {"start": "soon"}]}, "'soon' is not a finite number"),
        ({"emotion": [{"label": "joy"}]}, "expected regions in JSON"),
        ({"emotion": str([JOY])}, "expected regions in JSON"),
        ({"emotion": [JOY], "start": 1, "end": 5}, "it has times, and regions too"),
        ({"emotion": [JOY], "speaker": [JOY]}, "the speaker's cell holds a list"),
    ],
)
def test_unusable_regions(tmp_path, cells, expected):
    assert expected in faults(
        "csv", saved(tmp_path, {"path": "b.wav", "emotion": "joy"}, {"path": "a.wav"} | cells)
    )


def test_uploads_find_their_originals_only_where_there_is_no_doubt(tmp_path):
    names = ["0123abcd-my_call_1.wav", "11111111-twice.wav", "22222222-twice.wav", "33333333-a_b.wav"]
    lay(tmp_path, "my call (1).wav", "twice.wav", "a b.wav", "a_b.wav", "dated.wav")
    rows = [f"/data/upload/3/{name},joy" for name in names]
    utterances, findings = examine("csv", table(tmp_path, "path,emotion", *rows, "20240101-dated.wav,joy"))
    assert [u.id for u in utterances if u.clips[0].path.exists()] == ["my call (1).wav"]
    assert "1 of Label Studio's uploads are matched by their original names" in findings.notices[0]
