"""What a listener's 60 checks give on CORAA SER: how often the intervals hold, and what adapting gains.

    python benchmarks/checks.py DATA [MODEL]

The corpus's own labels stand in for the listener's. Its two kinds of `non-neutral` count as one class.
"""

import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import htkwrap
from htkwrap.measures.conditions import measure_conditions
from htkwrap.recipes.starter import start_recipe
from htkwrap.recordings.agreement import measure_agreement
from htkwrap.utterance.system import predict_tasks

DATA = Path(sys.argv[1]).absolute()
MODEL = Path(sys.argv[2] if sys.argv[2:] else Path(__file__).parents[1] / "models/general").absolute()
SAMPLE, DRAWS, ADAPTATIONS = 60, 200, 8


def predict(model):
    """Return the first task's rows. All models have the same measures, which are taken once."""
    system = next(iter(htkwrap.Model.load(model).systems.values()))
    return predict_tasks(dict([next(iter(system.plain.items()))]), TABLE, CONDITIONS)


def intervals():
    predicted = np.where(predict(MODEL).predicted == "neutral", "neutral", "other")
    seconds, held, widths = CORPUS.samples / CORPUS.rate, [], []
    true = {
        "agreement": np.mean(predicted == TRUTH),
        "kappa": cohen_kappa_score(predicted, TRUTH),
        "share_neutral": np.average(TRUTH == "neutral", weights=seconds),
    }
    for seed in range(DRAWS):
        drawn = np.random.default_rng(seed).permutation(len(TRUTH)) < SAMPLE
        checks = {"checked": np.where(drawn, TRUTH, None), "drawn": drawn, "coder": "", "second": None}
        stretches = pd.DataFrame({"predicted": predicted, "weight": seconds} | checks)
        found = measure_agreement(stretches, ["neutral", "other"]).set_index("measure").loc[list(true)]
        held.append((found.low <= pd.Series(true)) & (pd.Series(true) <= found.high))
        widths.append(found.high - found.low)
    table = {
        "true": pd.Series(true),
        f"held of {DRAWS}": pd.DataFrame(held).sum(),
        "width": pd.DataFrame(widths).mean(),
    }
    print(pd.DataFrame(table).round(2))


def adapting():
    """The checks are drawn from half of the conversations, and the other half tests."""
    talks, ready, scores = CORPUS["speaker"], predict(MODEL), []
    for seed in range(ADAPTATIONS):
        random = np.random.default_rng(seed)
        is_tested = np.isin(talks, random.permutation(np.unique(talks))[::2])
        drawn = random.choice(np.flatnonzero(~is_tested), SAMPLE, replace=False)
        paths = [CORPUS.utterances[item].clips[0].path for item in drawn]
        checks = {
            "path": paths,
            "speaker": talks[drawn],
            "emotion": TRUTH[drawn],
            "drawn": True,
            "model": MODEL,
        }
        with TemporaryDirectory() as folder:
            pd.DataFrame(checks).to_csv(file := Path(folder, "checks.csv"), index=False)
            htkwrap.run(start_recipe(f"{folder}/mine", None, file).path, out=f"{folder}/run")
            adapted = predict(f"{folder}/run")
        is_neutral = TRUTH[is_tested] == "neutral"
        scores.append(
            {
                (name, measure): value
                for name, rows in (("ready", ready[is_tested]), ("adapted", adapted[is_tested]))
                for measure, value in (
                    ("area", roc_auc_score(is_neutral, rows.p_neutral)),
                    ("accuracy", np.mean((rows.predicted == "neutral") == is_neutral)),
                )
            }
        )
    print(pd.DataFrame(scores).agg(["mean", "min", "max"]).T.round(3))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    CORPUS = htkwrap.load("pattern", DATA / "coraa_ser", pattern="{speaker}_{segment}_{emotion}")
    TRUTH = np.where(CORPUS["emotion"] == "neutral", "neutral", "other")
    TABLE = next(iter(htkwrap.Model.load(MODEL).systems.values())).measure(CORPUS)
    CONDITIONS = measure_conditions(CORPUS)
    intervals()
    adapting()
