"""Whole commands on synthetic corpora, each from an empty cache unless it says otherwise.

Usage: python benchmarks/commands.py [start] [timit] [hour] [ten-timits]
"""

import os
import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import synthetic
from measuring import best_time, watched

from htkwrap.htk.programs import Programs

TIMIT_FILES = 4620
# The command line, with a stopwatch on the built-in engine's operations outside the folds.
WITH_STOPWATCH = """
import atexit, time
from htkwrap.cli.commands import main
from htkwrap.hmm.builtin.engine import BuiltinEngine

def timed(method):
    def call(*arguments):
        spent[0] -= time.perf_counter()
        result = method(*arguments)
        spent[0] += time.perf_counter()
        return result
    return call

def timed_coding(*arguments, code=BuiltinEngine.code):
    files = code(*arguments)
    while (frames := timed(next)(files, None)) is not None:
        yield frames

spent, BuiltinEngine.code = [0.0], timed_coding
for name in ("initialise", "reestimate", "split", "decode"):
    setattr(BuiltinEngine, name, timed(getattr(BuiltinEngine, name)))
atexit.register(lambda: print(f"kernels: {spent[0]} s"))
main()
"""


class Bench:
    def __init__(self, folder):
        self.folder = folder

    def command(self, *arguments, cold=True, program=("-m", "htkwrap")):
        if cold:
            shutil.rmtree(self.folder / "cache", ignore_errors=True)
        environment = os.environ | {"HTKWRAP_CACHE": str(self.folder / "cache")}
        return watched([sys.executable, *program, *arguments], cwd=self.folder, env=environment)

    def busso(self, reference, *options, engine="builtin", **more):
        places = ["--set", f"reference.path={reference}", "--set", "corpus={format: csv, path: emotional}"]
        return self.command("run", "busso_emodb", "--engine", engine, *places, *options, **more)

    def corpora(self, reference, files):
        synthetic.reference(self.folder / reference, files)
        if not (self.folder / "emotional").exists():
            synthetic.emotional(self.folder / "emotional", 600)


def show(title, seconds, _, peak, unmapped):
    print(f"{title:46}{seconds:7.2f} s{peak:7.0f} MB{unmapped:7.0f} MB without mapped files", flush=True)


def spent(output, prefix):
    return sum(map(float, re.findall(rf"^{prefix}.*: ([\d.]+) s$", output, re.MULTILINE)))


def start(bench):
    print(f"{'--help':46}{best_time(lambda: bench.command('--help')):7.2f} s")
    for recipe in ("demo", "demo_sequence"):
        bench.command("run", recipe, "--engine", "builtin")  # compiles, once in an installation's life
        show(recipe, *bench.command("run", recipe, "--engine", "builtin"))
        show(f"{recipe}, cached", *bench.command("run", recipe, "--engine", "builtin", cold=False))
    imports = ("-c", "import htkwrap.cli.commands, htkwrap.cli.summaries, htkwrap.hmm.builtin.engine")
    show("the imports of a cached run", *bench.command(program=imports))


def timit(bench):
    bench.corpora("large", TIMIT_FILES)
    one, two = (bench.busso("large", "--jobs", jobs, program=("-c", WITH_STOPWATCH)) for jobs in "12")
    for title, run in (("one core", one), ("two cores", two)):
        show(f"busso, TIMIT's size, {title}", *run)
        print(f"  {run[0] / spent(run[1], 'kernels'):.2f} x the time in the engine")
    for part, prefix in (("training", "Training"), ("folds", "Testing")):
        times = spent(one[1], prefix), spent(two[1], prefix)
        print(
            f"  {part}: {times[0]:.1f} s and {times[1]:.1f} s, so two cores give {times[0] / times[1]:.2f} x"
        )
    show("busso, TIMIT's size, cached", *bench.busso("large", cold=False))
    if Programs.find():
        on_htk = bench.busso("large", "--jobs", "2", engine="htk")
        show("busso, TIMIT's size, two cores, HTK", *on_htk)
        print(f"  {on_htk[0] / two[0]:.1f} x the built-in engine's time")


def hour(bench):
    bench.command("run", "demo_sequence", "--engine", "builtin", "--out", "sequence")
    bench.command("run", "demo", "--engine", "builtin", "--out", "neutral")
    for minutes in (15, 30, 60):
        synthetic.long_recording(bench.folder / "long.wav", minutes)
        show(f"predict, timeline of {minutes} minutes", *bench.command("predict", "sequence", "long.wav"))
    show("predict --scan, 60 minutes", *bench.command("predict", "neutral", "long.wav", "--scan"))


def ten_timits(bench):
    bench.corpora("huge", 10 * TIMIT_FILES)
    show("busso, ten times TIMIT's size, two cores", *bench.busso("huge", "--jobs", "2"))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["start", "timit", "hour"]:
            {"start": start, "timit": timit, "hour": hour, "ten-timits": ten_timits}[part](
                Bench(Path(scratch))
            )
