"""Every shipped recipe: nothing leaks from test to training, and Python gives the run's numbers."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from running import outcome_of, scores_of, study_of

import htkwrap
from htkwrap.data.synthetic import write_demo_emotions, write_demo_sequences
from htkwrap.features.encoder import Encoder
from htkwrap.features.encoders.checkpoint import EXTRA
from htkwrap.recipes.loading import list_shipped_recipes, load_recipe
from htkwrap.runs.contents import run_experiment

SMALL = ("model.mixtures=2", "model.passes=1", "protocols={speaker_out: {split: speaker}}")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shuffled")
    write_demo_emotions(folder)
    table, random = pd.read_csv(folder / "labels.csv"), np.random.default_rng(0)
    shuffled = table.groupby("speaker")["emotion"].transform(lambda labels: random.permutation(labels))
    table.assign(emotion=shuffled).to_csv(folder / "shuffled.csv", index=False)
    table.assign(emotion=table["emotion"].mask(table["speaker"] == "f1", shuffled)).to_csv(
        folder / "f1.csv", index=False
    )
    return folder


def on(table, recipe):
    if load_recipe(recipe).recipe.experiment != "emotion_sequence":
        return f"corpus={{format: csv, path: '{table}'}}", "reference.path=demo_reference", "tasks={all: all}"
    return f"corpus={{format: csv, path: '{table}', sequences: spliced}}", "systems={combined: all}"


def cheaper(recipe):
    """Settings that leave the method as it is; and the protocols that remain on one corpus."""
    protocols = {name: each for name, each in recipe.protocols.items() if each.column != "corpus"}
    settings = [f"protocols.{name}=null" for name in recipe.protocols.keys() - protocols.keys()]
    settings += [f"protocols.{name}.repeats=5" for name, each in protocols.items() if each.split == "random"]
    settings += [] if protocols else ["protocols.speaker_out={split: speaker}", "targets=[]"]
    settings += ["augment.copies=1"] if recipe.augment else []
    settings += ["threshold=null"] if getattr(recipe, "threshold", None) else []  # it is for the saved model
    for name, extractor in recipe.features.items():
        if isinstance(extractor, Encoder):
            if not all(map(find_spec, EXTRA)):
                pytest.skip("needs the extra `encoder`")
            settings += [f"features.{name}.model=openai/whisper-tiny", f"features.{name}.layers=[]"]
    return [*SMALL[:2], "report_by=[]", *settings], protocols


@pytest.mark.parametrize(
    "recipe", [name for name in list_shipped_recipes() if not name.endswith("_benchmark")]
)
def test_labels_shuffled_within_speakers_give_chance(corpus, recipe):
    settings, protocols = cheaper(load_recipe(recipe).recipe)
    outcome = outcome_of(recipe, *settings, *on(corpus / "shuffled.csv", recipe))
    scores = scores_of(outcome, "uar") or scores_of(outcome, "time_accuracy")
    # Chance is 25, and 120 utterances give a standard error of 4.
    assert len(scores) >= len(protocols)
    assert list(scores.values()) == pytest.approx([25] * len(scores), abs=14)


@pytest.mark.parametrize(
    "name",
    [name for name in list_shipped_recipes() if load_recipe(name).recipe.experiment != "emotion_sequence"],
)
@pytest.mark.filterwarnings("ignore:.*EmoBox")
def test_a_recipes_estimator_gives_the_runs_predictions(corpus, name):
    settings = [*cheaper(load_recipe(name).recipe)[0], *on(corpus / "shuffled.csv", name)]
    recipe = load_recipe(name, settings).recipe
    data = htkwrap.load("csv", corpus / "shuffled.csv", rate=recipe.audio.sample_rate)
    results = run_experiment(study_of(name, *settings), final=False)[0].results
    for system in recipe.full_systems:
        with htkwrap.using(jobs=1):
            ours = htkwrap.cross_validate(htkwrap.estimator(name, system, settings=settings), data)
        pd.testing.assert_frame_equal(
            ours.predictions, results[system, "all", recipe.main_protocol].predictions
        )


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("demo", ["adaptation.tau=5", "classifier={combine: weighted, grid: {shrinkage: [0.1, 0.9]}}"]),
        ("best_emodb", ["measures=[residuals, prosodic]", "classifier.stages=2"]),
    ],
)
def test_a_speakers_labels_do_not_sway_their_predictions(corpus, recipe, settings):
    runs = [
        outcome_of(recipe, *SMALL, *on(corpus / name, recipe), *settings) for name in ("labels.csv", "f1.csv")
    ]
    true, relabelled = (run.get_table("predictions").query("speaker == 'f1'") for run in runs)
    assert true["truth"].tolist() != relabelled["truth"].tolist()
    assert true["predicted"].tolist() == relabelled["predicted"].tolist()


def test_a_speakers_timelines_do_not_sway_their_decoding(tmp_path):
    write_demo_sequences(tmp_path)
    table = pd.read_csv(tmp_path / "labels.csv")
    others = table["emotion"].map(
        {"anger": "joy", "joy": "sadness", "sadness": "neutral", "neutral": "anger"}
    )
    table.assign(emotion=table["emotion"].mask(table["speaker"] == "f1", others)).to_csv(
        tmp_path / "f1.csv", index=False
    )
    settings = (*SMALL, "silence.method=fixed", "decoding.bigram_weight=auto", "rescoring.measures=prosodic")
    true, relabelled = (
        outcome_of("best_sequence", *settings, f"corpus={{format: csv, path: '{tmp_path / name}'}}")
        .get_table("segments")
        .query("fold == 'f1'")
        for name in ("labels.csv", "f1.csv")
    )
    assert len(true) >= 16
    pd.testing.assert_frame_equal(true, relabelled)
