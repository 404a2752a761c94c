"""The figures on the card of models/general, but for those that its recipe's own run gives.

    python benchmarks/general.py DATA [MODEL]

DATA holds `coraa_ser` and `emotale`, neither of which the model has heard. A clip in which no speech is found
counts as wrong, and has no part in the figures that need a probability or a number.
"""

import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score, roc_auc_score

import htkwrap

DATA = Path(sys.argv[1]).absolute()
MODEL = Path(sys.argv[2] if sys.argv[2:] else Path(__file__).parents[1] / "models/general").absolute()
SHARED = {"a": "anger", "h": "happiness", "n": "neutral", "s": "sadness"}
EMOTALE = {
    "format": "pattern",
    "path": str(DATA / "emotale"),
    "pattern": "{language}_{speaker}_{emotion}_*",
    "same_speakers": False,  # its numbers are also those of RAVDESS's actors
    "merge": {emotion: letter for letter, emotion in SHARED.items()},
}


def answers(data):
    """A row for each item, with its true `emotion`."""
    rows = htkwrap.Model.load(MODEL).predict(data).set_index(["task", "file"])
    numbers = {target: rows.loc[target, "value"] for target in ("arousal", "valence")}
    return rows.loc["five"].assign(**numbers, emotion=data["emotion"])


def coraa():
    rows = answers(htkwrap.load("pattern", DATA / "coraa_ser", pattern="{speaker}_{segment}_{emotion}"))
    neutral, heard = rows[rows.emotion == "neutral"], rows.dropna(subset="probability")
    print(f"CORAA: {len(rows)} clips, {len(heard)} with speech found")
    print(
        "  its neutral speech is called:", neutral.predicted.value_counts(normalize=True).round(3).to_dict()
    )
    others = heard.filter(regex="^p_(?!neutral)").max(axis=1)
    for title, values in (("probability", heard.p_neutral), ("margin", np.log(heard.p_neutral / others))):
        print(
            f"  area under the curve for neutral's {title}: "
            f"{roc_auc_score(heard.emotion == 'neutral', values):.3f}"
        )
    print(f"  familiar: {rows.familiar.fillna(False).mean():.1%}")


def emotale():
    rows = answers(htkwrap.load(**EMOTALE))
    ratings = pd.read_csv(DATA / "emotale/annotations.csv", index_col="file").loc[
        [Path(each).name for each in rows.index]
    ]
    shared, emotions = rows[rows.emotion.isin(SHARED.values())], list(SHARED.values())
    among = (
        shared[[f"p_{each}" for each in emotions]]
        .fillna(0)
        .idxmax(axis=1)
        .str[2:]
        .where(shared.probability > 0, "")
    )
    print(f"EmoTale: {len(rows)} clips, {len(shared)} of the four shared emotions")
    for title, predicted in (("among those four", among), ("among all five", shared.predicted)):
        print(
            f"  UAR {title}: {recall_score(shared.emotion, predicted, labels=emotions, average='macro'):.1%}"
        )
    accuracy = (shared.predicted == shared.emotion).mean()
    print(f"  accuracy {accuracy:.1%}, mean probability {shared.probability.mean():.1%}")
    print(f"  familiar: {rows.familiar.fillna(False).mean():.1%}")
    for target in ("arousal", "valence"):
        listeners = ratings.filter(regex=f"_{target[0].upper()}$").mean(axis=1).set_axis(rows.index)
        print(f"  r with the listeners' {target}: {rows[target].corr(listeners):.3f}")


def interviews():
    """EmoTale's speakers in pairs, who take turns with no pause between them."""
    data, model = htkwrap.load(**EMOTALE, emotions=list(SHARED.values())), htkwrap.Model.load(MODEL)
    alone = model.predict(data).query("task == 'five'").predicted.to_numpy() == data["emotion"]
    speakers, joined = np.unique(data["speaker"], return_inverse=True)[1], []
    for pair in np.unique(speakers // 2):
        own = np.flatnonzero(speakers // 2 == pair)
        items = data[own[pd.Series(speakers[own]).groupby(speakers[own]).cumcount().argsort(kind="stable")]]
        waves = [items.waveform(item) for item in range(len(items))]
        spans = [(16000 * htkwrap.detect_speech(wave, 16000)).astype(int) for wave in waves]
        waves = [wave[span[0, 0] : span[-1, 1]] for wave, span in zip(waves, spans, strict=True)]
        edges = np.cumsum([0, *map(len, waves)]) / 16000
        turns = {
            "start": edges[:-1],
            "end": edges[1:],
            "speaker": items["speaker"],
            "truth": items["emotion"],
        }
        with TemporaryDirectory() as folder:
            pd.DataFrame(turns).to_csv(path := Path(folder, "turns.csv"), index=False)
            rows = model.predict(np.concatenate(waves), rate=16000, turns=path).query("task == 'five'")
        joined += list(rows.predicted == rows.truth)
    print(f"Accuracy on single files {alone.mean():.1%}, and on the same as turns {np.mean(joined):.1%}")


def adapting():
    """Each speaker is tested by what the others' labels taught."""
    systems = {
        "ready": {"saved": str(MODEL)},
        "adapted": {"saved": str(MODEL), "adapt": True},
        "best": {"features": "encoder"},
    }
    for size in (24, 68, None):
        corpus = EMOTALE | {"emotions": list(SHARED.values()), "sample": size}
        recipe = {"extends": "encoder_emodb", "corpus": corpus, "systems": systems}
        with TemporaryDirectory() as out:
            results = htkwrap.run(recipe, out=out, settings={"protocols.speaker_out_normalised": None})
        scores = results.query("metric == 'uar'").set_index("system").value
        print(f"{size or 'All'} clips of EmoTale:", scores.round(1).to_dict())


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    coraa()
    emotale()
    interviews()
    adapting()
