"""Where users wait, beside a release: the first answer, the first run, and an hour through the encoder.

Usage: python benchmarks/waiting.py RELEASE DATA SCRATCH [PART]...

DATA holds `emodb`, `timit_sample`, `nemo` and `multicast`. Each side trains its own models.
"""

import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import soxr
from commands import compared, ten_copies
from measuring import Bench, best_time, show, watched

import htkwrap

GENERAL = Path(__file__).parents[1] / "models/general"
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
TIMED = """
import sys, timeit, numpy as np, soundfile, htkwrap
samples, gains = soundfile.read(sys.argv[1])[0], iter(np.linspace(1, 0.5, 99))
if sys.argv[2] == "speech":
    call = lambda: htkwrap.detect_speech(samples[: 600 * 16000], 16000)
elif hasattr(htkwrap, "Model"):
    model = htkwrap.Model.load(sys.argv[2])
    call = lambda: model.predict(samples[:32000] * next(gains), rate=16000)
else:
    call = lambda: htkwrap.predict(sys.argv[2], samples[:32000] * next(gains), rate=16000)
print(min(timeit.repeat(call, number=1, repeat=10)))
"""


def both(bench, title, seconds):
    ours, theirs = seconds(None), seconds(bench.release)
    print(f"{title:48}{ours:8.3f} s; the release {theirs:.3f} s: {theirs / ours:.2f} x", flush=True)


def trained(bench, recipe, code, *settings):
    folder = bench.folder / f"{recipe}_{len(settings)}_{'release' if code else 'ours'}"
    if not folder.exists():
        few = ["corpus.emotions=[anger, neutral]"] * bool(settings)  # as much work for each second
        bench.command(*bench.run(recipe, *few, *settings), "--out", folder, code=code)
    return folder


def in_python(bench, code, *arguments):
    environment = os.environ | ({"PYTHONPATH": str(code)} if code else {})
    return float(
        watched([sys.executable, "-c", TIMED, *arguments], cwd=bench.folder, env=environment).output.split()[
            -1
        ]
    )


def an_hour(path, corpus):
    waves = []
    for file in sorted(
        each for each in corpus.glob("*/*") if each.suffix in (".opus", ".ogg", ".wav", ".mp3")
    ):
        samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
        waves.append(soxr.resample(samples[:, 0], rate, 16000))
        if sum(map(len, waves)) >= 3600 * 16000:
            break
    soundfile.write(path, np.concatenate(waves)[: 3600 * 16000], 16000)


def answers(bench):
    file = bench.data / "emodb/wav/03a02Ta.wav"
    for recipe, ours in (("best_emodb", None), ("encoder_emodb", None), ("encoder_emodb", GENERAL)):
        models = {code: (not code and ours) or trained(bench, recipe, code) for code in (None, bench.release)}

        def command(code, models=models):
            return min(
                bench.command("predict", models[code], file, code=code, cold=False).seconds for _ in range(4)
            )

        both(bench, f"predict, one file, {models[None].name}", command)
        both(
            bench,
            "  a two-second array",
            lambda code, models=models: in_python(bench, code, file, models[code]),
        )


def speech(bench):
    hour = bench.made("hour.wav", an_hour, bench.data / "multicast")
    both(bench, "finding the speech in ten minutes", lambda code: in_python(bench, code, hour, "speech"))
    nemo = "corpus={format: pattern, path: nemo, pattern: '{speaker}_{emotion}_*'}"
    compared(bench, "check on nEMO", "check", *bench.run("best_emodb", nemo)[1:], repeats=1)


def runs(bench):
    compared(bench, "the first demo", *bench.run("demo"), repeats=1, compiled=False)
    tenfold = bench.made("tenfold", ten_copies, bench.data / "timit_sample")
    compared(
        bench, "busso_emodb, ten copies of the sample", *bench.run("busso_emodb", f"reference.path={tenfold}")
    )


def growth(bench):
    """The newer features, small and at ten times that, through the command line and the library."""
    model = trained(bench, "best_emodb", None)
    whole = bench.made("hour.wav", an_hour, bench.data / "multicast")
    for times in (1, 10):
        audio, turns = bench.folder / f"talk{times}.wav", bench.folder / f"talk{times}.csv"
        soundfile.write(audio, soundfile.read(whole, 180 * times * 16000)[0], 16000)
        turns.write_text(
            "start,end,speaker\n" + "".join(f"{4 * n},{4 * n + 4},{'ab'[n % 2]}\n" for n in range(45 * times))
        )
        with TemporaryDirectory() as out:
            options = [
                "--turns",
                turns,
                "--summary",
                f"{out}/people.csv",
                "--format",
                "html",
                "--out",
                f"{out}/page.html",
            ]
            show(
                f"turns, summary and page, {3 * times} minutes",
                bench.command("predict", model, audio, *options),
            )
        adapted = f"systems={{mine: {{saved: {model}, adapt: true}}}}", "tasks={all: [anger, neutral]}"
        show(
            f"adapting, {100 * times} files",
            bench.command(*bench.synthetic_run("best_emodb", 100 * times, 10, *adapted)),
        )

        loaded, samples = htkwrap.Model.load(model), soundfile.read(audio)[0]
        X = np.array_split(htkwrap.Plp()(samples), 60 * times)
        y = [["a", "b", "sil"] * 4] * len(X)
        hmms = htkwrap.HMMSet(topology="ergodic", mixtures=4).fit(X, y)
        for title, call in {
            "Model.summarise": partial(loaded.summarise, audio, turns=turns),
            "Plp": partial(htkwrap.Plp(), samples),
            "HMMSet.reestimate, ergodic": partial(hmms.reestimate, X, y),
            "HMMSet.align of words": partial(hmms.align, X, ["ab " * 8] * len(X), {"ab": ["a b", "b a"]}),
            "HMMSet.posteriors": partial(hmms.posteriors, X, y),
        }.items():
            with TemporaryDirectory() as cache, htkwrap.using(cache=cache):
                print(f"{title}, {3 * times} minutes: {best_time(call, 1):.2f} s", flush=True)


def hour(bench):
    """Without bfloat16 the release multiplies in float32, which it must be told where that is only masked."""
    audio = bench.made("hour.wav", an_hour, bench.data / "multicast")
    for title, mask, settings in (
        ("as it is", {}, []),
        ("held to AVX2", AVX2, ["features.encoder.precision=float32"]),
    ):
        ours, theirs = (
            trained(bench, "encoder_emodb", None),
            trained(bench, "encoder_emodb", bench.release, *settings),
        )
        os.environ.update(mask)
        for code, model in ((bench.release, theirs), (None, ours), (None, GENERAL)):
            cost = bench.command("predict", model, audio, "--scan", code=code)
            print(
                f"an hour, the processor {title}, {model.name}: {cost.seconds:.1f} s, {cost.peak:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    release, data, scratch = map(Path, sys.argv[1:4])
    bench = Bench(scratch, release, data)
    bench.warm_up()
    for part in (answers, speech, runs, growth, hour):
        if part.__name__ in sys.argv[4:] or not sys.argv[4:]:
            part(bench)
