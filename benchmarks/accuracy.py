"""What each option contributes, with speakers held out.

Usage: python benchmarks/accuracy.py DATA [paper] [best] [cross] [sequence]

DATA holds `emodb`, `ravdess` and `timit_sample`. Sequences follow its `emodb-sequences.csv`, if it has one.
"""

import sys
from pathlib import Path

from htkwrap.recipe.loading import load_recipe
from htkwrap.runs.contents import conduct
from htkwrap.runs.study import examine
from htkwrap.runtime.progress import Progress
from htkwrap.runtime.workers import Workers, available_cores

DATA = Path(sys.argv[1]).absolute()
BEST = ["residuals", "occupancy", "durations", "spectral", "voice_quality", "prosodic"]
DICTIONARY = Path(__file__).with_name("ravdess.dict").absolute()
SIX = "emotions: [anger, disgust, fear, happiness, neutral, sadness]"


def measures(names):
    return [f"measures=[{', '.join(names)}]"]


PAPER_OPTIONS = {
    "the paper": [],
    "no gain": ["audio.level=none"],
    "MAP adaptation": ["adaptation.tau=10"],
    "learned class weights": ["classifier.combine=weighted"],
    "two stages": ["classifier.stages=2"],
    "one classifier": ["classifier.combine=joint"],
    "prosody models alone": ["features={prosody: {kind: PROSODY_D_A}}"],
    "prosody models too": ["features.prosody={kind: PROSODY_D_A}", "systems.both=[mfb, prosody]"],
    "occupancy too": measures(["scores", "occupancy"]),
    "durations too": measures(["scores", "durations"]),
    "residuals too": [
        *measures(["scores", "residuals"]),
        "classifier={settings: {shrinkage: 0.7}, combine: joint}",
    ],
    "phone accuracy": [*measures(["scores", "phone_accuracy"]), f"corpus.dictionary={DICTIONARY}"],
}
BEST_OPTIONS = {
    "as shipped": [],
    **{f"without {name}": measures(other for other in BEST if other != name) for name in BEST},
    "without the prosody models": ["systems.best=[mfcc]"],
    "only the neutral models' measures": measures(BEST[:3]),
    "only the voice statistics": measures(BEST[3:]),
    "with scores": measures([*BEST, "scores"]),
    "logistic": ["classifier={name: logistic, settings: {C: 0.01}, combine: joint}"],
    "ridge, searched": ["classifier={name: ridge, grid: {alpha: [300, 1000, 3000]}, combine: joint}"],
}
PLAIN = ["silence.method=none", "decoding={penalty: -300, bigram_weight: 0, repeats: true}"]
SEQUENCE_OPTIONS = {
    "HTK's baseline, 1 Gaussian": PLAIN,
    "HTK's baseline, 16 Gaussians": [*PLAIN, "model.mixtures=16"],
    "as shipped": [],
    "no silence removal": ["silence.method=none"],
    "adaptive silence removal": ["silence.method=adaptive"],
    "no history": ["decoding.bigram_weight=0"],
    "speaking rate": ["rescoring={measures: [speaking_rate], classifier: {name: naive_bayes}}"],
}
BEST_SEQUENCE_OPTIONS = {
    "as shipped": [],
    "no second pass": ["rescoring=null"],
    "the decoder's boundaries": ["rescoring.boundaries=decoder"],
}


def scores(recipe, settings, metrics=("uar",)):
    study = examine(load_recipe(recipe, settings), DATA, "builtin", Workers(available_cores()), Progress())
    results = conduct(study)[0].table("results")
    return " / ".join(f"{value:.1f}" for value in results.loc[results["metric"].isin(metrics), "value"])


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def paper():
    row("UAR with mfb, binary / four", "EmoDB", "RAVDESS")
    for name, settings in PAPER_OPTIONS.items():
        settings = ["features.mfcc=null", "protocols.paper=null", *settings]
        emodb = (
            "" if name == "phone accuracy" else scores("busso_emodb", settings)
        )  # for want of a dictionary
        row(name, emodb, scores("busso_ravdess", settings))


def best():
    row("UAR, plain / normalised", "EmoDB", "RAVDESS")
    for name, settings in BEST_OPTIONS.items():
        row(name, scores("best_emodb", settings), scores("best_ravdess", settings))


def cross():
    protocols = "protocols={cross: {split: corpus}, cross_normalised: {split: corpus, normalise: true}}"
    for train, test in (("emodb", "ravdess"), ("ravdess", "emodb")):
        corpora = [
            f"{key}={{format: {name}, path: {name}, {SIX}}}"
            for key, name in (("corpus", train), ("test_corpus", test))
        ]
        row(f"{train} to {test}", scores("best_emodb", [*corpora, protocols]))


def sequence():
    common = ["protocols={speaker_out: {split: speaker}}", "systems={combined: all}"]
    if (DATA / "emodb-sequences.csv").exists():
        common.append("corpus.sequences=emodb-sequences.csv")
    row("Recipe", "Change", "accuracy / correct / time accuracy")
    for recipe, options in (("huebner_emodb", SEQUENCE_OPTIONS), ("best_sequence", BEST_SEQUENCE_OPTIONS)):
        for name, settings in options.items():
            row(recipe, name, scores(recipe, [*common, *settings], ("accuracy", "correct", "time_accuracy")))


if __name__ == "__main__":
    for part in sys.argv[2:] or ["paper", "best", "cross", "sequence"]:
        {"paper": paper, "best": best, "cross": cross, "sequence": sequence}[part]()
