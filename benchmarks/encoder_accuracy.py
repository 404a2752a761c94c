"""The figures on pretrained encoders that no single recipe gives.

    python benchmarks/encoder_accuracy.py DATA [PART ...]

DATA holds emodb, ravdess and timit_sample. The parts are the functions named in PARTS; by default all run.
They use one core, or as many as the variable JOBS says.
"""

import os
import sys
import warnings
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pandas as pd
import soundfile
from sklearn.metrics import balanced_accuracy_score

import htkwrap
from htkwrap import audio
from htkwrap.classifiers.examples import Examples
from htkwrap.classifiers.linear import fit_fused
from htkwrap.core.hmms import Network
from htkwrap.data import effects
from htkwrap.data.augmentation import Augment, add_augmented_copies
from htkwrap.hmm.decoding import decode
from htkwrap.measures.pooled import PooledFrames

DATA = Path(sys.argv[1]).absolute()
SCRATCH = TemporaryDirectory()
RATE = 16000
FIVE = ["anger", "fear", "happiness", "neutral", "sadness"]
PAIRS = [("emodb", "ravdess"), ("ravdess", "emodb")]
ALTERATIONS = {
    "clean": lambda wave, _: wave,
    "white noise at 10 dB": lambda wave, rng: effects.add_noise(wave, rng.normal(size=len(wave)), 10),
}


@cache
def corpus(name):
    return htkwrap.load(name, DATA / name)


def run(recipe, settings):
    out = Path(mkdtemp(dir=SCRATCH.name), "run")
    return out, htkwrap.run(recipe, data=DATA, out=out, settings=settings)


def show(title, recipe, settings):
    results = run(recipe, settings)[1].query("metric == 'uar'")
    print(title, results[["system", "protocol", "value"]].to_string(index=False, header=False), sep="\n")


def as_corpus(data, emotions=None):
    """A recipe's `corpus` for some of a corpus's files."""
    table = Path(mkdtemp(dir=SCRATCH.name), "labels.csv")
    emotions = data.column("emotion") if emotions is None else emotions
    columns = {"path": paths_of(data), "speaker": data.column("speaker"), "emotion": emotions}
    pd.DataFrame(columns).to_csv(table, index=False)
    return {"corpus": {"format": "csv", "path": str(table)}}


def paths_of(data):
    return np.array([clips[0].path for clips in data.speech.clips])


@cache
def altered(name, alteration):
    """A corpus's files under one of the ALTERATIONS."""
    data, rng, folder = corpus(name), np.random.default_rng(1), Path(SCRATCH.name, name + alteration)
    folder.mkdir()
    paths = [folder / f"{index:04}.wav" for index in range(len(data))]
    for path, clips in zip(paths, data.speech.clips, strict=True):
        wave = ALTERATIONS[alteration](audio.load(clips, RATE).astype(np.float32), rng)
        soundfile.write(path, wave / max(32768, 1.01 * np.abs(wave).max()), RATE)
    return np.array(paths)


def across():
    """Five emotions, trained on one corpus and tested on the other."""
    for train, test in PAIRS:
        sources = {
            key: {"format": name, "path": name, "emotions": FIVE}
            for key, name in (("corpus", train), ("test_corpus", test))
        }
        protocols = {"protocols": None, "protocols.cross": {"split": "corpus"}}
        show(
            f"{train} to {test}", "encoder_emodb", sources | {"test_corpus.same_speakers": False} | protocols
        )


def shuffled():
    data = corpus("emodb")
    labels = np.random.default_rng(0).permutation(data.column("emotion"))
    show("Shuffled labels; chance is 14.3", "encoder_emodb", as_corpus(data, labels))


def enrolment():
    """The enrolled neutral items are not tested, so these figures are not on quite the same files."""
    for name, folds in (("emodb", None), ("ravdess", "emobox")):
        protocols = {f"protocols.enrol{n}": {"split": "speaker", "folds": folds, "enrol": n} for n in (1, 2)}
        show(f"Enrolment on {name}", f"encoder_{name}", protocols)


def large():
    show(
        "whisper-large-v3-turbo",
        "encoder_ravdess",
        {"features.encoder.model": "openai/whisper-large-v3-turbo"},
    )


def held_out_uar(values, labels, groups, test_values=None):
    """Of the classifier `fused`, leaving out one group at a time. Only the first rows need `test_values`."""
    test_values = values if test_values is None else test_values
    names, truth = np.unique(labels, return_inverse=True)
    examples, found = Examples.from_arrays(values, truth, list(names)), np.empty(len(test_values), int)
    for group in np.unique(groups):
        tested = groups[: len(found)] == group
        found[tested] = (
            fit_fused(examples.take(groups != group), 0).compute_scores(test_values[tested]).argmax(axis=1)
        )
    return f"{100 * balanced_accuracy_score(truth[: len(found)], found):.1f}"


def noise():
    """Each EmoDB speaker in noise, by a model of the others."""
    clean, condition = corpus("emodb"), "white noise at 10 dB"
    table = pd.read_csv(as_corpus(clean)["corpus"]["path"]).assign(path=altered("emodb", condition))
    table.to_csv(path := Path(SCRATCH.name, "noisy.csv"), index=False)
    tests = {"clean": clean, condition: htkwrap.load("csv", path)}
    copied, _ = add_augmented_copies(clean, Augment(noise={"snr": [5, 25]}))
    for title, data in (("Without", clean), ("With", copied)):
        training = PooledFrames().table(data).values, data.column("emotion"), data.column("speaker")
        for name, test in tests.items():
            print(
                f"{title} augmentation, {name}:", held_out_uar(*training, PooledFrames().table(test).values)
            )


def neutral():
    """What neutral HMMs of the encoder's frames add."""
    directional = ["scores", "residuals", "occupancy", "durations"]
    systems = {
        "best": {"measures": ["pooled"]},
        "scores": {"measures": ["scores"]},
        "residuals": {"measures": ["residuals"]},
        "fused": {"measures": ["pooled", *directional]},
    }
    settings = {
        "reference": {"format": "timit", "path": "timit_sample", "classes": "busso_broad"},
        "features.encoder.dimensions": 48,
        "model": {"states": 3, "mixtures": 4, "passes": 4},
        "systems": systems,
    }
    for name in ("emodb", "ravdess"):
        show(f"The neutral model on {name}", f"encoder_{name}", settings)


def removal():
    """How well the mean of the frames, and that of their residuals, tell words, speaker and emotion."""
    classes = htkwrap.PhoneClasses()
    spoken = [name for name in classes.classes if name != classes.silence]
    model = htkwrap.NeutralModel(
        htkwrap.load("timit", DATA / "timit_sample"),
        htkwrap.Encoder(dimensions=48),
        measures=["residuals"],
        classes=htkwrap.PhoneClasses(groups={"speech": spoken}),
        mixtures=4,
    )
    data = corpus("emodb")
    residuals = model.fit_transform(data).filter(like=".mean.").to_numpy()
    models, frames = model.hmms_.models, model.hmms_.code(data.speech)
    found, means = decode(models, frames, Network.loop(len(models.names))), []
    for index, rows in enumerate(frames):
        labels = np.repeat(found.select_utterance(index).label, found.select_utterance(index).lengths)
        means.append(rows[labels != models.names.index(classes.silence)].mean(axis=0))
    for asked, apart in (("sentence", "speaker"), ("speaker", "sentence"), ("emotion", "speaker")):
        labels, groups = data.column(asked), data.column(apart)
        before, after = (held_out_uar(np.array(each), labels, groups) for each in (means, residuals))
        print(f"UAR for the {asked}: {before} from frames, {after} from residuals")


PARTS = [across, shuffled, enrolment, noise, neutral, removal, large]

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for part in PARTS:
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            with htkwrap.using(engine="builtin", jobs=int(os.environ.get("JOBS", 1))):
                part()
