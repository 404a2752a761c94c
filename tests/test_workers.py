"""Results do not depend on the workers."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time
from importlib import import_module
from io import StringIO
from types import ModuleType

import driving
import numpy as np
import pandas as pd
import pytest
import stand_in
from running import outcome_of
from threadpoolctl import threadpool_info, threadpool_limits

import htkwrap
from htkwrap import audio
from htkwrap.core.errors import InputError
from htkwrap.features.encoders import process as encoding
from htkwrap.htk import programs
from htkwrap.runtime.context import get_runtime, using
from htkwrap.runtime.workers import Workers

FEWER = {
    "demo": ["features.mfcc=null", "protocols.paper=null"],
    "demo_sequence": ["systems={combined: all}", "protocols.paper=null"],
}


def same_predictions(outcome, run):
    """As those of the same systems and protocols in a run on one core."""
    found = pd.read_csv(StringIO(outcome.get_table("predictions").to_csv(index=False)))
    expected = pd.read_csv(run / "predictions.csv").merge(found[["system", "protocol"]].drop_duplicates())
    pd.testing.assert_frame_equal(found, expected[found.columns], atol=1e-4)


@pytest.mark.parametrize("recipe", FEWER)
def test_any_number_of_jobs(recipe, request, tmp_path, monkeypatch):
    expected = request.getfixturevalue(recipe)
    monkeypatch.setenv("HTKWRAP_CACHE", str(tmp_path / "cache"))
    same_predictions(outcome_of(recipe, *FEWER[recipe], workers=Workers(3, may_fork=True)), expected)


@pytest.fixture(params=[True, False], ids=["forked", "fresh"])
def script(request, tmp_path):
    """Starts a script without a main guard, whose `workers` use processes from the second item on."""
    if request.param and sys.platform != "linux":
        pytest.skip("only Linux forks workers")
    head = f"""
import os, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores Ctrl-C
from htkwrap.runtime import workers as module
module.WORTH_NEW_PROCESSES = 0
workers = module.Workers(2, may_fork={request.param})
parent = os.getpid()
"""
    started = []

    def start(body):
        (tmp_path / "script.py").write_text(head + textwrap.dedent(body))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(
            subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, start_new_session=True, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()


def test_processes_keep_order_and_put_failures_in_words(script):
    process = script("""
        print(list(workers.map(lambda n: (n, os.getpid() != parent), range(4), holds_gil=True))[1:])
        for fail in (lambda n: 1 / (2 - n), lambda n: n and os.kill(os.getpid(), 9)):
            try:
                list(workers.map(fail, range(4), holds_gil=True))
            except Exception as error:
                print(error)
    """)
    assert process.communicate(timeout=120)[0].splitlines() == [
        "[(1, True), (2, True), (3, True)]",
        "division by zero",
        "A worker was killed, perhaps for want of memory. Try fewer --jobs.",
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("how", ["Ctrl-C", "kill"])
def test_workers_end_with_their_parent(script, how):
    process = script("""
        def work(n):
            if n:
                os.write(1, b"busy\\n")
                time.sleep(600)
        try:
            list(workers.map(work, range(5), holds_gil=True))
        except KeyboardInterrupt:
            print("stopped")
    """)
    assert [process.stdout.readline() for _ in range(2)] == ["busy\n"] * 2
    if how == "kill":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGINT)
    # The pipes close only when every worker has gone.
    output = process.communicate(timeout=120)
    assert output == ("stopped\n", "") or (how, output[0]) == ("kill", "")


@pytest.mark.parametrize(("may_fork", "loaded"), [(False, "other"), (True, "torch")])
def test_no_fork_of_a_caller_or_of_pytorch(monkeypatch, may_fork, loaded):
    monkeypatch.setitem(sys.modules, loaded, sys.modules.get(loaded, ModuleType(loaded)))
    monkeypatch.delattr(os, "fork", raising=False)
    assert list(Workers(2, may_fork=may_fork).map(abs, [-1, -2, -3], holds_gil=True)) == [1, 2, 3]


def test_work_that_cannot_travel_stays(monkeypatch):
    monkeypatch.setattr("htkwrap.runtime.workers.WORTH_NEW_PROCESSES", 0)
    lock = threading.Lock()
    assert list(Workers(2).map(lambda _: lock.locked(), range(4), holds_gil=True)) == [False] * 4


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_callers_threads_are_given_back(jobs):
    def counts(_=None):
        return {library["num_threads"] for library in threadpool_info()}

    import_module("sklearn.cluster")  # it brings OpenMP, and SciPy's BLAS
    with threadpool_limits(3):
        assert list(Workers(jobs).map(counts, range(3))) == [{1}] * 3
        with pytest.raises(ZeroDivisionError):
            list(Workers(jobs).map(lambda n: 1 / n, range(3)))
        htkwrap.check("demo", engine="builtin")
        assert counts() == {3}


def test_using_holds_within_its_block_and_its_workers(tmp_path):
    before = get_runtime()
    with using(jobs=2, cache=tmp_path), using(engine="auto"):
        seen = set(
            get_runtime().workers.map(lambda _: (get_runtime().cache.folder, get_runtime().engine), range(2))
        )
    assert (seen, get_runtime().cache) == ({(tmp_path, "auto")}, before.cache)
    for wrong in ({"jobs": 0}, {"engine": "hkt"}):
        with pytest.raises(InputError), using(**wrong):
            pass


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
        for started in processes:
            started.kill()
            started.wait()


def test_a_cluster(cluster, demo_sequence, tmp_path, monkeypatch):
    address, client, victim = cluster
    monkeypatch.setenv("HTKWRAP_CACHE", str(tmp_path / "cache"))
    workers, pid = Workers(1, address), victim.pid
    with pytest.raises(InputError, match="from a worker"):
        list(workers.map(lambda _: (_ for _ in ()).throw(InputError("from a worker")), [1, 2]))

    def square(number):
        if os.getpid() == pid:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.1)
        return number**2

    assert list(workers.map(square, range(12))) == [number**2 for number in range(12)]
    assert victim.wait(timeout=60) == -signal.SIGKILL

    same_predictions(outcome_of("demo_sequence", *FEWER["demo_sequence"], workers=workers), demo_sequence)

    # On the stand-in, which is not HTK.
    driving.use("stand-in", monkeypatch, tmp_path)
    folder = os.environ["HTK_BIN"]
    client.run(lambda: (os.environ.update(HTK_BIN=folder), setattr(programs, "_start", stand_in.start)))
    settings = dict.fromkeys(["features.mfcc", "protocols.paper"]) | {"model.mixtures": 2, "model.passes": 1}
    there = htkwrap.run(
        "demo", out=tmp_path / "htk", engine="htk", jobs=2, scheduler=address, settings=settings
    )
    here = outcome_of("demo", *(f"{key}={value or 'null'}" for key, value in settings.items()))
    assert there["value"].tolist() == pytest.approx(here.get_table("results")["value"].tolist(), abs=2)
    assert "-S train2.scp" in (tmp_path / "htk/htk.log").read_text()


def test_a_clusters_workers_run_the_encoder(cluster, tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    address, client, _ = cluster
    settings = {
        "corpus": {"format": "csv", "path": "demo_emotions"},
        "features.encoder": {"kind": "ENCODER", "model": "openai/whisper-tiny", "revision": None},
        "protocols.speaker_out_normalised": None,
    }
    with using(cache=tmp_path / "local cache"):
        htkwrap.run("encoder_emodb", out=tmp_path / "here", jobs=2, settings=settings)
    monkeypatch.setattr(encoding, "_get_child", lambda _: pytest.fail("it encoded on this machine"))
    with using(cache=tmp_path / "shared cache"):
        htkwrap.run("encoder_emodb", out=tmp_path / "there", jobs=1, scheduler=address, settings=settings)

    for table in ("scores.csv", "predictions.csv"):
        assert (tmp_path / "there" / table).read_bytes() == (tmp_path / "here" / table).read_bytes()
    has_encoded = client.run(lambda: encoding._get_child(os.getpid()).process is not None)
    assert list(has_encoded.values()) == [True, True]


def test_audio_in_memory_reaches_another_process():
    path = audio.as_file(np.sin(np.arange(800) / 5) / 2, 8000, "array 1")
    assert pickle.loads(pickle.dumps(path)) == path
