"""Time and peak memory, of functions and of whole commands."""

import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import synthetic

REPEATS = 5


class Cost(NamedTuple):
    seconds: float
    output: str
    peak: float  # MB, of the process with its children
    unmapped: float  # the same without mapped files
    cpu: float  # seconds


class Bench:
    """Runs commands in a scratch folder, with our code or with a release's."""

    def __init__(self, folder, release=None, data=None, jobs=None):
        self.folder, self.release, self.data = (each and each.resolve() for each in (folder, release, data))
        self.jobs = ["--jobs", jobs] if jobs else []
        self.folder.mkdir(parents=True, exist_ok=True)

    def command(self, *arguments, code=None, cold=True, compiled=True):
        """`code` is a checkout to import from, in place of the installed one."""
        home = self.folder / ("release" if code else "ours")
        home.mkdir(exist_ok=True)
        for name in ["cache"] * cold + ["kernels"]:
            shutil.rmtree(home / name, ignore_errors=True)
        environment = os.environ | {"HTKWRAP_CACHE": str(home / "cache")}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installation has its bytecode
        if code:
            environment["PYTHONPATH"] = str(code)
        if not compiled:
            environment["NUMBA_CACHE_DIR"] = str(home / "kernels")
        return watched([sys.executable, "-m", "htkwrap", *arguments], cwd=home, env=environment)

    def warm_up(self):
        """Compiles the kernels, as happens once in an installation's life."""
        for code in {None, self.release}:
            self.command(*self.run("demo_sequence"), code=code)
            self.command(*self.synthetic_run("best_emodb", 80, reference=40), code=code)

    def run(self, recipe, *settings):
        """The arguments that run a recipe."""
        options = [word for setting in settings for word in ("--set", setting)]
        data = ["--data", self.data] if self.data else []
        return ["run", recipe, "--engine", "builtin", *data, *self.jobs, *options]

    def synthetic_run(self, recipe, files, speakers=10, *settings, reference=160, seconds=3):
        neutral = self.made(f"reference_{reference}", synthetic.reference, reference)
        corpus = self.corpus(files, speakers, seconds)
        return self.run(
            recipe, f"reference.path={neutral}", f"corpus={{format: csv, path: {corpus}}}", *settings
        )

    def corpus(self, files, speakers, seconds=3):
        name = f"emotional_{files}_{speakers}_{seconds}"
        return self.made(name, synthetic.emotional, files, speakers, seconds)

    def made(self, name, make, *arguments):
        """The path that `make` fills, unless it has done so before."""
        path, unfinished = self.folder / name, self.folder / f"unfinished_{name}"
        if not path.exists():
            make(unfinished, *arguments)
            unfinished.rename(path)
        return path


def show(title, cost):
    times = f"{cost.seconds:7.2f} s{cost.cpu:7.1f} s of CPU"
    print(f"{title:48}{times}{cost.peak:6.0f} MB{cost.unmapped:6.0f} MB without mapped files", flush=True)


def best_time(action, repeats=REPEATS):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return min(times)


def own_peak():
    """MB."""
    return _status(os.getpid())["VmHWM"] / 1024


def watched(command, **options):
    started, cpu_before, total, unmapped = time.perf_counter(), _childrens_cpu(), 0, 0
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    ) as process:
        while True:
            sizes = [_status(pid, "smaps_rollup") for pid in _family(process.pid)]
            total = max(total, sum(size.get("Pss", 0) for size in sizes))
            unmapped = max(unmapped, sum(size.get("Pss_Anon", 0) for size in sizes))
            try:
                # Looking costs time, so the longer a command runs, the less often it is looked at.
                output = process.communicate(timeout=min(0.5, 0.02 + (time.perf_counter() - started) / 4))[0]
                break
            except subprocess.TimeoutExpired:
                continue
    if process.returncode:
        sys.exit(f"{command[0]} failed:\n{output}")
    seconds, cpu = time.perf_counter() - started, _childrens_cpu() - cpu_before
    return Cost(seconds, output, total / 1024, unmapped / 1024, cpu)


def _childrens_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _family(pid):
    try:
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    except OSError:
        return []
    return [pid, *(each for child in children.split() for each in _family(child))]


def _status(pid, file="status"):
    try:
        lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    except OSError:
        return {}
    return {line.split(":")[0]: int(line.split()[1]) for line in lines if line.endswith(" kB")}
