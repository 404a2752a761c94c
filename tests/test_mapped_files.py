"""Windows neither removes nor renames a mapped file. Linux can tell which files are mapped."""

import shutil
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import htkwrap
from htkwrap.features.extractor import STORE, read_frames, write_frames
from htkwrap.runtime import workers
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import get_runtime, use_scratch_cache, using

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="asks Linux which files are mapped")


def held(folder):
    """The files below it that this process or a worker has mapped or open."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    alive = [each for each in processes if each.status() != psutil.STATUS_ZOMBIE]
    paths = [file.path for each in alive for file in [*each.memory_maps(), *each.open_files()]]
    return [path for path in paths if path.startswith(f"{Path(folder).resolve()}/")]


@pytest.fixture(autouse=True)
def like_windows(monkeypatch):
    def refusing(operation):
        def checked(folder, *arguments, **options):
            assert not held(folder)
            return operation(folder, *arguments, **options)

        return checked

    monkeypatch.setattr(shutil, "rmtree", refusing(shutil.rmtree))
    monkeypatch.setattr(Path, "rename", refusing(Path.rename))


def frames_in(cache):
    folder = cache.step("code", "ones", lambda folder: write_frames(folder, [np.ones((100, 3))]))
    return read_frames(folder, np.array([100]), "USER", np.array(["ones"]))


def test_a_scratch_cache_goes_though_its_frames_and_large_arrays_were_read():
    with use_scratch_cache():
        cache = get_runtime().cache
        assert frames_in(cache).rows().sum() == 300
        assert held(cache.folder)
        kept = cache.arrays("large", "ones", lambda: {"values": np.ones(1 << 18)})
    assert not cache.folder.exists()
    assert kept["values"].sum() == 1 << 18


def test_a_damaged_step_is_built_again_and_then_pruned(tmp_path):
    cache = Cache(tmp_path)
    (frames := frames_in(cache)).rows()
    (frames.store.parent / "intruder").touch()
    assert frames_in(cache).rows().sum() == 300
    assert [entry.step for entry in cache.prune(0)] == ["code"]
    assert not list(tmp_path.rglob(STORE))


def test_pruning_leaves_what_the_system_refuses(tmp_path, monkeypatch):
    def refuse(folder):
        raise PermissionError(folder)

    frames_in(cache := Cache(tmp_path))
    cache.data("small", "one", lambda: b"1")
    monkeypatch.setattr(shutil, "rmtree", refuse)
    assert [entry.step for entry in cache.prune(0)] == ["small"]


def test_workers_that_are_kept_let_go(monkeypatch):
    monkeypatch.setattr(workers, "WORTH_NEW_PROCESSES", 0)
    with using(jobs=2), use_scratch_cache():
        frames = [frames_in(get_runtime().cache)] * 4
        assert (
            list(get_runtime().workers.map(lambda each: each.rows().sum(), frames, holds_gil=True))
            == [300] * 4
        )


@pytest.mark.parametrize("kind", ["neutral", "sequence"])
def test_predicting(kind):
    samples = htkwrap.load("csv", "demo_emotions").waveform(0)
    rows = htkwrap.predict(Path(__file__).parent / "data/format1" / kind, samples, rate=16000, jobs=1)
    assert "no_speech" not in rows.to_numpy().tolist()[0]
