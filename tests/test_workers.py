"""Results do not depend on the workers."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import driving
import pandas as pd
import pytest
import stand_in
from running import outcome_of

import htkwrap
from htkwrap.errors import EngineError, InputError
from htkwrap.htk import programs
from htkwrap.runtime.workers import Workers

TABLES = ("results", "predictions", "segments", "scores")


@pytest.mark.parametrize("recipe", ["demo", "demo_sequence"])
def test_any_number_of_jobs(recipe, request, tmp_path, monkeypatch):
    expected = request.getfixturevalue(recipe)
    monkeypatch.setenv("HTKWRAP_CACHE", str(tmp_path / "cache"))
    htkwrap.run(recipe, out=tmp_path / "run", engine="builtin", jobs=3)
    for name in TABLES:
        assert (tmp_path / f"run/{name}.csv").read_bytes() == (expected / f"{name}.csv").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks workers")
def test_a_killed_worker_is_an_error_in_words():
    with pytest.raises(EngineError, match="worker was killed"):
        list(Workers(2).map_python(lambda _: os.kill(os.getpid(), signal.SIGKILL), [1, 2]))


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler, and two worker processes, on loopback."""
    distributed = pytest.importorskip("distributed")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [
        ["scheduler", "--port", str(port)],
        *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2,
    ]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command, *local],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stderr=subprocess.DEVNULL,
        )
        for command in commands
    ]
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield address, client, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker(cluster, demo, demo_sequence, tmp_path, monkeypatch):
    address, client, worker = cluster
    monkeypatch.setenv("HTKWRAP_CACHE", str(tmp_path / "cache"))
    (victim,) = (name for name, pid in client.run(os.getpid).items() if pid == worker.pid)

    def in_a_fold():
        return any((tmp_path / "cache/steps").glob("tune-*")) and client.processing()[victim]

    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            htkwrap.run, "demo_sequence", out=tmp_path / "sequence", engine="builtin", scheduler=address
        )
        while not running.done() and not in_a_fold():
            time.sleep(0.01)
        worker.kill()
        assert not running.done(), running.result()
        running.result()
    for name in TABLES:
        assert (tmp_path / f"sequence/{name}.csv").read_bytes() == (
            demo_sequence / f"{name}.csv"
        ).read_bytes()

    outcome = outcome_of("demo", workers=Workers(1, address))
    pd.testing.assert_series_equal(
        outcome.table("results")["value"], pd.read_csv(demo / "results.csv")["value"]
    )
    with pytest.raises(InputError, match="from a worker"):
        list(Workers(1, address).map(lambda _: (_ for _ in ()).throw(InputError("from a worker")), [1, 2]))


def test_the_htk_driver_on_a_cluster(cluster, tmp_path, monkeypatch):
    """On the stand-in, which is not HTK."""
    address, client, _ = cluster
    driving.use("stand-in", monkeypatch, tmp_path)
    client.run(lambda: setattr(programs, "_start", stand_in.start))
    settings = dict.fromkeys(["features.mfcc", "protocols.paper"]) | {"model.mixtures": 2, "model.passes": 1}
    there = htkwrap.run(
        "demo", out=tmp_path / "htk", engine="htk", jobs=1, scheduler=address, settings=settings
    )
    here = htkwrap.run("demo", out=tmp_path / "builtin", engine="builtin", jobs=1, settings=settings)
    assert there["value"].tolist() == pytest.approx(here["value"].tolist(), abs=2)
    assert list((tmp_path / "htk/htk").rglob("HERest-2.log"))
