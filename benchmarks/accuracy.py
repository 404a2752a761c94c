"""What each option contributes, with speakers held out.

Usage: python benchmarks/accuracy.py DATA [paper] [best] [cross] [reference] [targets] [sequence]

DATA holds `emodb`, `ravdess` and `timit_sample`.
"""

import sys
from pathlib import Path

from htkwrap.recipes.loading import load_recipe
from htkwrap.runs.contents import run_experiment
from htkwrap.runs.study import examine_recipe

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
    "history model": ["decoding.bigram_weight=auto"],
    "speaking rate": ["rescoring={measures: [speaking_rate], classifier: {name: naive_bayes}}"],
}


def results(recipe, settings):
    return run_experiment(examine_recipe(load_recipe(recipe, settings), DATA), final=False)[0].get_table(
        "results"
    )


def scores(recipe, settings, metrics=("uar",)):
    table = results(recipe, settings)
    digits = 2 if "ccc" in metrics else 1
    return " / ".join(f"{value:.{digits}f}" for value in table.loc[table["metric"].isin(metrics), "value"])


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


def reference():
    """Without the TIMIT sample's phone times.

    The first row needs CMUdict, as `cmudict.dict` in DATA or here.
    """
    row("UAR of mfb and mfcc; paper, then speaker_out; binary / four", "EmoDB")
    row("phone times", scores("busso_emodb", []))
    row("transcripts", scores("busso_emodb", ["reference.dictionary=cmudict.dict"]))
    row(
        "EmoDB's own neutral speech",
        scores("busso_emodb", ["reference.own_neutral=true", "protocols.paper=null"]),
    )


def targets():
    row("CCC / r / MAE, plain and normalised", "")
    for corpus, target in (("ravdess", "intensity"), ("emodb", "naturalness")):
        row(
            f"{corpus} {target}",
            scores(f"best_{corpus}", ["tasks=null", f"targets={target}"], ("ccc", "pearson", "mae")),
        )


def sequence():
    common = ["protocols={speaker_out: {split: speaker}}", "systems={combined: all}"]
    common.append("corpus.sequences=emodb_sequences.csv")
    row("Change to huebner_emodb", "accuracy / time accuracy")
    for name, settings in SEQUENCE_OPTIONS.items():
        row(name, scores("huebner_emodb", [*common, *settings], ("accuracy", "time_accuracy")))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (paper, best, cross, reference, targets, sequence)}
    for name in sys.argv[2:] or parts:
        parts[name]()
