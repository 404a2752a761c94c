"""Whole commands, each from an empty cache unless it says otherwise.

Usage: python benchmarks/commands.py [--release FOLDER] [--data DIR] [--scratch DIR] [--jobs N] [PART]...

With a release, `start`, `corpora`, `pool` and `speakers` also run there, turn about. `corpora` needs EmoDB,
RAVDESS and the TIMIT sample in DIR, and `pool` the corpora of the recipe `general` too. The other parts
synthesise their speech.
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import synthetic
from measuring import Bench, show

from htkwrap.htk.programs import Programs

TIMIT_FILES = 4620
SPEAKERS = 500
REPEATS = 2
FIVE_FOLDS = "protocols.speaker_out.folds=5", "protocols.speaker_out_normalised.folds=5"
# The corpora of `general`, without its samples: about 12,000 utterances, most of them in Opus.
POOL = """corpus=[
  {name: emodb, format: emodb, path: emodb},
  {name: ravdess, format: ravdess, path: ravdess},
  {name: nemo, format: pattern, path: nemo, pattern: "{speaker}_{emotion}_*", merge: {surprise: surprised},
   same_speakers: false},
  {name: javanese, format: pattern, path: javanese, pattern: "{speaker}-{sentence}-{emotion}_*",
   merge: {neutral: "01", sadness: "02", happiness: "03", surprise: "04", fear: "05", anger: "06"},
   same_speakers: false},
  {name: multicast, format: pattern, path: multicast, pattern: "mc_{speaker}", ordinary: true,
   same_speakers: false},
  {name: librispeech, format: pattern, path: librispeech, pattern: "{speaker}-*", ordinary: true,
   same_speakers: false}]"""


def compared(bench, title, *arguments, repeats=REPEATS, **options):
    """The best of some runs, ours and the release's."""
    places = [None, bench.release] if bench.release else [None]
    runs = [[bench.command(*arguments, code=code, **options) for code in places] for _ in range(repeats)]
    ours, *theirs = map(min, zip(*runs, strict=True))
    show(title, ours)
    for release in theirs:
        show("  the release", release)
        print(f"  {release.seconds / ours.seconds:.2f} x the release; {release.cpu / ours.cpu:.2f} x by CPU")


def start(bench):
    compared(bench, "--help", "--help")
    for recipe in ("demo", "demo_sequence"):
        compared(bench, recipe, *bench.run(recipe))
        compared(bench, f"{recipe}, cached", *bench.run(recipe), cold=False)


def first(bench):
    for recipe in ("demo", "demo_sequence"):
        compared(bench, f"{recipe}, compiling", *bench.run(recipe), repeats=1, compiled=False)


def corpora(bench):
    if not bench.data:
        print("The corpora are left out: name their folder with --data.")
        return
    tenfold = bench.made("tenfold", ten_copies, bench.data / "timit_sample")
    compared(
        bench, "busso_emodb, ten copies of the sample", *bench.run("busso_emodb", f"reference.path={tenfold}")
    )
    for recipe in ("best_emodb", "best_ravdess", "huebner_emodb"):
        compared(bench, recipe, *bench.run(recipe))


def ten_copies(folder, sample):
    """Each under other speakers' names."""
    for speaker in sample.glob("dr*"):
        for number in range(10):
            shutil.copytree(speaker, folder / f"{speaker.name[:-1]}{number}", copy_function=shutil.copyfile)


def pool(bench):
    compared(bench, "best_emodb on six corpora", *bench.run("best_emodb", POOL, *FIVE_FOLDS), repeats=1)


def large(bench):
    command = bench.synthetic_run("best_emodb", 100_000, 2 * SPEAKERS, *FIVE_FOLDS, seconds=1.2)
    show("best_emodb, 100,000 short files", bench.command(*command))


def speakers(bench):
    command = bench.synthetic_run("best_emodb", 20 * SPEAKERS, SPEAKERS)
    compared(bench, f"best_emodb, {20 * SPEAKERS:,} files of {SPEAKERS} speakers", *command, repeats=1)


def timit(bench, times=1):
    command = bench.synthetic_run("busso_emodb", 600, reference=times * TIMIT_FILES)
    ours = bench.command(*command)
    show(f"busso_emodb, {times * TIMIT_FILES:,} files of reference", ours)
    show("  cached", bench.command(*command, cold=False))
    if Programs.find():
        on_htk = bench.command(*command, "--engine", "htk")
        show("  on HTK", on_htk)
        print(f"  {on_htk.seconds / ours.seconds:.1f} x the built-in engine's time")


def hours(bench):
    """Predictions for two hours of 48 kHz stereo: one voice track as WAV, and two as FLAC."""
    runs = {recipe: bench.run(recipe) for recipe in ("demo", "demo_sequence")}
    runs["best_emodb"] = bench.synthetic_run("best_emodb", 200)
    for recipe, command in runs.items():
        bench.command(*command, "--out", recipe)
    for name, call in (("two_hours.wav", False), ("call.flac", True)):
        path = bench.made(name, synthetic.long_recording, 120, call)
        for recipe in runs:
            for options in [[]] if "sequence" in recipe else [[], ["--scan"]]:
                title = " ".join(["predict", recipe, path.name, *options])
                show(title, bench.command("predict", recipe, path, *options, *bench.jobs))


PARTS = {part.__name__: part for part in (start, first, corpora, pool, large, speakers, timit, hours)}
PARTS["ten-timits"] = lambda bench: timit(bench, 10)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    usual = ["start", "corpora", "timit", "hours"]
    parser.add_argument("parts", nargs="*", metavar="PART", default=usual, help=", ".join(PARTS))
    parser.add_argument("--release", type=Path, metavar="FOLDER", help="a checkout of an earlier release")
    parser.add_argument("--data", type=Path, metavar="DIR", help="where the corpora are")
    parser.add_argument(
        "--scratch", type=Path, metavar="DIR", help="keeps the synthetic speech for next time"
    )
    parser.add_argument("--jobs", type=int, metavar="N", help="cores to use; by default all")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        bench = Bench(given.scratch or Path(scratch), given.release, given.data, given.jobs)
        bench.warm_up()
        for part in given.parts:
            PARTS[part](bench)
