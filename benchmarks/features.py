"""Each feature through the command line and the library, at a usual size and at ten times that.

Usage: python benchmarks/features.py [--scratch DIR] [--jobs N] [--files N] [PART]...

The speech is synthetic. Commands start from an empty cache, and so does each call of the library.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measuring import Bench, show
from sklearn.pipeline import make_pipeline

import htkwrap
from htkwrap.classifiers.examples import Examples
from htkwrap.classifiers.fitting import fit_predictor
from htkwrap.classifiers.settings import CLASSIFIERS, ClassifierSettings
from htkwrap.runtime.workers import single_threaded

FILES_A_SPEAKER = 20
FIVE_FOLDS = "protocols.speaker_out.folds=5", "protocols.speaker_out_normalised=null"
FEWER_TREES = {"gradient_boosting": 1, "random_forest": 10, "extra_trees": 10}


def timed(title, action):
    with TemporaryDirectory() as cache, htkwrap.using(cache=cache):
        started, cpu = time.perf_counter(), time.process_time()
        result = action()
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    print(f"  {title:46}{seconds:7.2f} s{cpu:7.1f} s of CPU in this process", flush=True)
    return result


def best(bench, files, *settings):
    return bench.synthetic_run("best_emodb", files, files // FILES_A_SPEAKER, *FIVE_FOLDS, *settings)


def corpus(bench, files):
    return bench.corpus(files, files // FILES_A_SPEAKER)


def runs(bench, files):
    table = pd.read_csv(corpus(bench, files) / "labels.csv")
    table["path"] = [str(corpus(bench, files) / path) for path in table["path"]]
    for half in (0, 1):
        table[table["speaker"] % 2 == half].to_csv(bench.folder / f"half{half}.csv", index=False)
    halves = ", ".join(f"{{format: csv, path: {bench.folder}/half{half}.csv}}" for half in (0, 1))
    cases = {
        "best_emodb, five folds": [],
        "with a target": ["targets=[rating]"],
        "with augmentation": ["augment={speed: true, reverberation: true, noise: true, telephone: true}"],
        "two corpora, as a matrix": [
            f"corpus=[{halves}]",
            "protocols.speaker_out=null",
            "protocols.m={split: matrix}",
        ],
    }
    for title, settings in cases.items():
        show(f"  {title}", bench.command(*best(bench, files, *settings)))


def predictions(bench, files):
    bench.command(*best(bench, 200), "--out", "utterances")
    bench.command(*bench.run("demo_sequence"), "--out", "sequences")
    folder = corpus(bench, files)
    cases = {
        "one file": ["utterances", folder / "0.wav"],
        "all files": ["utterances", folder],
        "all files, --scan": ["utterances", folder, "--scan"],
        "all files, sequence model": ["sequences", folder],
    }
    for title, arguments in cases.items():
        show(f"  predict, {title}", bench.command("predict", *arguments, *bench.jobs))


def library(bench, files):
    folder = corpus(bench, files)
    data = timed("load", lambda: htkwrap.load("csv", folder))
    timed("find copies", lambda: data.related)
    waves = [data.waveform(index) for index in range(len(data))]
    frames = timed("Mfcc on arrays", lambda: [htkwrap.Mfcc()(wave, 16000) for wave in waves])
    hmms = timed("HMMSet.fit", lambda: htkwrap.HMMSet().fit(frames, data["emotion"]))
    timed("HMMSet.decode", lambda: hmms.decode(frames))
    timed("HMMSet.decode, one at a time", lambda: [hmms.decode(each) for each in frames])
    pipeline = make_pipeline(htkwrap.VoiceStatistics(), htkwrap.ProductOfExperts())
    timed("cross_validate, five folds", lambda: htkwrap.cross_validate(pipeline, data, folds=5))
    table = data.to_frame()[["emotion", "speaker"]].assign(
        path=[str(each.clips[0].path) for each in data.utterances]
    )
    for suffix, write in (("csv", table.to_csv), ("parquet", table.to_parquet)):
        write(bench.folder / f"table.{suffix}", index=False)
        timed(
            f"load, from {suffix}",
            lambda suffix=suffix: htkwrap.load("csv", bench.folder / f"table.{suffix}"),
        )


def cluster(bench, files):
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as workers:
        command = [*best(bench, files), "--scheduler", workers.scheduler_address]
        for title in ("new workers", "warm workers"):
            show(f"  best_emodb on Dask, {title}", bench.command(*command))


def classifiers(_, files):
    """One fit of seven classes to 1,538 random measures that depend a little on the class."""
    random = np.random.default_rng(0)
    truth = np.arange(files + 1) % 7
    values = (random.normal(size=(files + 1, 1538)) + 0.1 * random.normal(size=(7, 1538))[truth]).astype("f4")
    for name, count in [*((name, files) for name in CLASSIFIERS), ("svm", files + 1)]:
        settings = {"n_estimators": FEWER_TREES[name]} if name in FEWER_TREES else {}
        settings |= {"shrinkage": 0.7} if name == "lda" else {}
        classifier = ClassifierSettings(name=name, settings=settings, combine="joint")
        examples = Examples.from_arrays(values[:count], truth[:count], range(7))
        with single_threaded():
            timed(f"{name}, {count} {settings or ''}", partial(fit_predictor, classifier, examples, 0))


PARTS = {part.__name__: part for part in (runs, predictions, library, cluster, classifiers)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument(
        "--scratch", type=Path, metavar="DIR", help="keeps the synthetic speech for next time"
    )
    parser.add_argument("--jobs", type=int, metavar="N", help="cores to use; by default all")
    parser.add_argument("--files", type=int, action="append", metavar="N", help="by default 500, then 5000")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch, htkwrap.using(jobs=given.jobs):
        bench = Bench(given.scratch or Path(scratch), jobs=given.jobs)
        for part in given.parts:
            for files in given.files or [500, 5000]:
                print(f"{part}, {files} files", flush=True)
                PARTS[part](bench, files)
