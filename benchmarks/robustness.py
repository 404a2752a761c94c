"""What saved models make of audio that is unlike their corpus.

    python benchmarks/robustness.py DATA PART RECIPE...

DATA holds the recipes' corpora, and for the part `confidence` also nemo, javanese and emotale.
The parts are `padding`, `level` and `confidence`.
"""

import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import htkwrap
from htkwrap.data.effects import coloured_noise

DATA, RATE = Path(sys.argv[1]), 16000
FILES, JOINED = 240, 60  # of each corpus, at most
# In place of a recipe's protocols, since only its saved model is wanted.
QUICK = {"protocols": None, "protocols.quick": {"split": "speaker", "folds": 2}}
CORPORA = {
    "emodb": {"format": "emodb"},
    "ravdess": {"format": "ravdess"},
    "nemo": {"format": "pattern", "pattern": "{speaker}_{emotion}_*", "merge": {"surprise": "surprised"}},
    "javanese": {
        "format": "pattern",
        "pattern": "{speaker}-*-{emotion}_*",
        "merge": {
            name: f"0{number}"
            for number, name in enumerate(["neutral", "sadness", "happiness", "surprise", "fear", "anger"], 1)
        },
    },
    "emotale": {
        "format": "pattern",
        "pattern": "*_{speaker}_{emotion}_*",
        "merge": {"anger": "a", "happiness": "h", "sadness": "s", "boredom": "b", "neutral": "n"},
    },
}


def corpus(name):
    return htkwrap.load(path=DATA / name, **CORPORA[name])


def some(data, count):
    return [data.waveform(item) for item in np.linspace(0, len(data) - 1, count).astype(int)]


def predicted(model, waves):
    """One row for each: of the last task, or the longest stretch."""
    rows = htkwrap.predict(model, waves, rate=RATE)
    if "task" in rows:
        return rows.groupby("file", sort=False).tail(1).reset_index(drop=True)
    longest = (rows["end"] - rows["start"]).groupby(rows["file"], sort=False).idxmax()
    return rows.loc[longest].rename(columns={"label": "predicted"}).reset_index(drop=True)


def changed(title, model, before, waves):
    after = predicted(model, waves)
    differs = after["predicted"] != before["predicted"]
    familiar = after["familiar"].eq(True) if "familiar" in after else np.ones(len(after), bool)
    print(f"  {title}: {differs.sum()} of {len(waves)} change; {familiar.sum()} pass as familiar")


def padding(model, own):
    """From 0.05 to 3 s at each end."""
    waves, random = some(corpus(own), 107), np.random.default_rng(0)
    before = predicted(model, waves)
    for title, gain in (("zeros", 0), ("pink noise 40 dB down", 0.01), ("pink noise 20 dB down", 0.1)):

        def end(wave, gain=gain):
            return gain * wave.std() * coloured_noise(random.integers(800, 3 * RATE), RATE, "pink", random)

        changed(title, model, before, [np.r_[end(wave), wave, end(wave)] for wave in waves])


def level(model, own):
    waves = some(corpus(own), 107)
    before = predicted(model, waves)
    for decibels in (0, -10, -20):
        changed(f"{decibels} dB", model, before, [wave * 10 ** (decibels / 20) for wave in waves])


def confidence(model, own):
    """On the emotions that it knows: single files, and three of one speaker and emotion joined."""
    known = [name[2:] for name in predicted(model, some(corpus(own), 1)).dropna(axis=1) if name[:2] == "p_"]
    for name in (name for name in CORPORA if name != own):
        data, random = corpus(name), np.random.default_rng(0)
        data = data[random.permutation(np.flatnonzero(np.isin(data["emotion"], known)))]
        groups = data.to_frame().groupby(["speaker", "emotion"]).indices.values()
        threes = random.permutation([each[:3] for each in groups if len(each) > 2])[:JOINED]
        for title, sets in (("", np.arange(len(data))[:FILES, None]), (", three joined", threes)):
            rows = predicted(model, [np.concatenate([data.waveform(item) for item in each]) for each in sets])
            spoken = rows["probability"].notna()
            right = (rows["predicted"] == data["emotion"][sets[:, 0]])[spoken].mean()
            familiar = rows["familiar"].eq(True).mean()
            print(
                f"  {name}{title}: accuracy {100 * right:.0f}, probability "
                f"{100 * rows['probability'].mean():.0f}, familiar {100 * familiar:.0f}"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for recipe in sys.argv[3:]:
        with TemporaryDirectory() as out:
            htkwrap.run(recipe, data=DATA, out=out, settings=QUICK)
            for part in sys.argv[2].split(","):
                print(f"{recipe}, {part}", flush=True)
                globals()[part](out, "ravdess" if "ravdess" in recipe else "emodb")
