import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from disk import room_for
from own_study import Study, cli, contents

from htkwrap.core.errors import HtkwrapError
from htkwrap.runs.folder import MARK, publish
from htkwrap.runtime.cache import SEAL, Cache

NUMBERS = {"a": np.arange(200.0)}


def folder_of(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("study"))
    study.run()
    return study


def start(study, folder, out):
    """In a process group of its own, like a command in a shell."""
    options = ["--engine", "builtin", "--jobs", "2", "--out", folder / out]
    return subprocess.Popen(
        [sys.executable, "-m", "htkwrap", "run", study.recipe, *options],
        env=os.environ | {"HTKWRAP_CACHE": str(folder / "cache")},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def tables(out):
    return {path.name: path.read_bytes() for path in out.glob("*.csv")}


def test_interrupted_runs_resume_and_two_runs_share_a_cache(study, tmp_path):
    stops = [
        ("synthesis-*.partial/train", os.kill, signal.SIGKILL),
        ("code-*", os.killpg, signal.SIGINT),
        ("decode-*", os.kill, signal.SIGKILL),
        ("run-*.partial/recipe.yaml", os.killpg, signal.SIGINT),
    ]
    for sign, send, number in stops:
        process = start(study, tmp_path, "a")
        while process.poll() is None:
            with suppress(FileNotFoundError):
                if any((tmp_path / "cache/steps").glob(sign)):
                    send(process.pid, number)
                    break
            time.sleep(0.005)
        # Children inherit the pipe, so it closes only when none is left.
        assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode in (-number, 130)
    for process in [start(study, tmp_path, out) for out in "ab"]:
        assert process.communicate()[1] == ""
    assert tables(tmp_path / "a") == tables(tmp_path / "b") == tables(study.folder / "out")


def test_only_what_an_edit_touches_is_computed_again(study, monkeypatch):
    built, step = [], Cache.step

    def watched(cache, name, key, build, fingerprint=None):
        return step(cache, name, key, lambda folder: (built.append(name), build(folder)), fingerprint)

    monkeypatch.setattr(Cache, "step", watched)
    study.run()
    assert built == []
    options = ["--engine", "builtin", "--jobs", 1, "--out", study.folder / "other"]
    assert not cli("run", study.recipe, *options, "--set", "classifier.name=ridge").error
    assert "run" in built
    assert not {"survey", "code", "train", "decode"} & set(built)


@pytest.mark.parametrize("size", [10, 200, 1700])
def test_a_full_disk_leaves_no_entry_that_seems_whole(tmp_path, size):
    cache = Cache(tmp_path)
    with pytest.raises(HtkwrapError, match="HTKWRAP_CACHE"), room_for(size):
        cache.arrays("step", 1, lambda: NUMBERS)
    assert np.array_equal(cache.arrays("step", 1, lambda: NUMBERS)["a"], NUMBERS["a"])


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: (entry / "a.npy").write_bytes((entry / "a.npy").read_bytes()[:-1] + b"x"),
        lambda entry: (entry / "a.npy").unlink(),
        lambda entry: (entry / SEAL).write_bytes(b"\xff"),
        lambda entry: (shutil.rmtree(entry), entry.touch()),
    ],
)
def test_a_damaged_entry_is_computed_again(tmp_path, damage):
    cache = Cache(tmp_path)
    cache.arrays("step", 1, lambda: NUMBERS)
    damage(cache.list_entries()[0].folder)
    assert np.array_equal(cache.arrays("step", 1, lambda: NUMBERS)["a"], NUMBERS["a"])


def test_pruning_touches_only_our_idle_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("HTKWRAP_CACHE", str(tmp_path))
    old, new = (Cache(tmp_path).step(name, 1, Path.touch) for name in ("old", "new"))
    thesis = folder_of(tmp_path / "steps/thesis", draft="mine")
    for folder in (old, thesis):
        os.utime(folder, (0, 0))
    assert "Removed 1 " in cli("cache", "--prune", 30).out
    assert set((tmp_path / "steps").iterdir()) == {new, thesis}


def test_a_foreign_folder_is_left_alone(study):
    before = contents(study.folder / "f1")
    assert "left alone" in cli("run", study.recipe, "--engine", "builtin", "--out", study.folder / "f1").error
    assert contents(study.folder / "f1") == before


def test_a_failed_run_leaves_the_last_results(study):
    out, recipe = study.folder / "out", study.recipe
    before = contents(out)
    with room_for(2000):
        reply = cli("run", recipe, "--engine", "builtin", "--out", out, "--set", "model.states=2")
    assert "Make room" in reply.error
    assert contents(study.folder / "out") == before


def test_publishing_replaces_only_our_files_and_all_or_none(tmp_path):
    out = tmp_path / "out"
    (out / MARK).mkdir(parents=True)
    publish(folder_of(tmp_path / "1", results="first", stale="first"), out)
    before = contents(folder_of(out, notes="mine"))
    second = folder_of(tmp_path / "2", results="second", large="x" * 200)
    with pytest.raises(HtkwrapError, match="--out"), room_for(100):
        publish(second, out)
    assert contents(out) == before
    assert publish(second, out) == []
    assert {path.name for path in out.iterdir()} == {MARK, "results", "large", "notes"}


def texts(out):
    return {
        path.as_posix(): text.decode("latin-1")
        for path, text in contents(out).items()
        if path.parts[0] != MARK
    }


def test_without_the_digests_of_the_last_run_nothing_is_overwritten(tmp_path):
    out = tmp_path / "out"
    publish(folder_of(tmp_path / "1", results="1", stale="1"), out)
    (out / MARK / "files.json").write_text(json.dumps(["results", "stale"]))
    publish(folder_of(tmp_path / "2", results="2"), out)
    assert texts(out) == {"results": "2", "kept_1/results": "1", "stale": "1"}


def test_whatever_the_user_wrote_is_kept(tmp_path):
    out = tmp_path / "out"
    publish(folder_of(tmp_path / "1", edited="1", stale="1", same="1", untouched="1"), out)
    folder_of(out, edited="a", stale="b", added="c", notes="d")
    os.utime(out / "edited", (0, 0))
    ours = {"edited": "2", "added": "2", "same": "1", "untouched": "2"}
    second = folder_of(tmp_path / "2", **ours)
    (notice,) = publish(second, out)
    assert f"{out / 'kept_1'}: added, edited, stale" in notice
    kept = {"kept_1/edited": "a", "kept_1/stale": "b", "kept_1/added": "c", "notes": "d"}
    assert texts(out) == ours | kept

    assert publish(second, out) == []
    publish(second, folder_of(out, edited="e"))
    assert texts(out) == ours | kept | {"kept_2/edited": "e"}


@pytest.mark.parametrize("done", range(4))
def test_publishing_that_is_cut_short_mistakes_no_file_later(tmp_path, monkeypatch, done):
    out, replace, steps = tmp_path / "out", Path.replace, iter(range(done))
    publish(folder_of(tmp_path / "1", a="1", b="1"), out)
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Path, "replace", lambda old, new: (next(steps), replace(old, new)))
        publish(folder_of(tmp_path / "2", a="2", b="2"), folder_of(out, b="mine"))
    publish(folder_of(tmp_path / "3", a="3", b="3"), out)
    assert texts(out) == {"a": "3", "b": "3", "kept_1/b": "mine"}


def test_a_table_that_the_run_reads_stays_in_its_place(study, tmp_path):
    out = shutil.copytree(study.folder / "out", tmp_path / "out")
    (out / "speakers.csv").write_text(mine := "speaker,gender\nf1,female\nf2,female\nm1,male\n")
    setting = f"corpus.speakers={out / 'speakers.csv'}"
    reply = cli("run", study.recipe, "--engine", "builtin", "--jobs", 1, "--out", out, "--set", setting)
    assert "speakers.as_run.csv" in reply.out
    assert (out / "speakers.csv").read_text() == mine


def test_a_run_from_its_folders_own_recipe_leaves_that_as_written(study, tmp_path):
    out = shutil.copytree(study.folder / "out", tmp_path / "out")
    recipe, options = out / "recipe.yaml", ["--engine", "builtin", "--jobs", 1, "--out", out]
    recipe.write_text(mine := "# my notes\n" + recipe.read_text().replace("seed: 0", "seed: 7"))
    (tmp_path / "child.yaml").write_text("extends: out/recipe.yaml\n")
    for start in (recipe, tmp_path / "child.yaml"):
        assert f"{recipe} stays as you wrote it" in cli("run", start, *options).out
        assert recipe.read_text() == mine
        assert "seed: 7" in (out / "recipe.as_run.yaml").read_text()
    assert "kept_1: recipe.yaml." in cli("run", study.recipe, *options).out
    assert texts(out) == texts(study.folder / "out") | {"kept_1/recipe.yaml": mine}
