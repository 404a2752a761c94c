"""Keys that meet: pooled corpora, targets, enrolment and inherited sections. The speech is synthetic."""

import numpy as np
import pytest
import soundfile
from own_study import Study
from running import study_of

from htkwrap import HtkwrapError
from htkwrap.recipes.loading import load_recipe
from htkwrap.runtime.cache import compute_digest


def part(name, speakers, **keys):
    others = [f"{each}/*" for each in ("f1", "f2", "m1") if each not in speakers]
    return {"name": name, "format": "csv", "path": "labels.csv", "exclude": others, **keys}


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Study(tmp_path)


def test_pooled_corpora_each_have_their_word_for_neutral(study):
    corpora = [part("a", ["f1", "f2"], merge={"calm": ["neutral"]}, neutral="calm"), part("b", ["m1"])]
    counts = study.check({"corpus": corpora, "tasks.four": ["calm", "anger"], "audio.level": "none"})
    assert counts["calm"].tolist() == [5, 5, 5]


def test_a_target_may_say_na(study):
    for number, row in enumerate(study.rows):
        row["arousal"] = ["NA", "n/a", "", "#N/A"][number] if number < 4 else f"\uff11{number}"
    assert len(study.check({"targets": "arousal"}).attrs["excluded"]) == 4


def test_enrolment_concerns_only_the_speakers_of_its_protocol(study):
    study.rows = [row for row in study.rows if (row["speaker"], row["emotion"]) != ("m1", "neutral")]
    settings = {"corpus": part("a", ["f1", "f2"]), "test_corpus": part("b", ["m1"])}
    settings |= {"protocols.cross.split": "corpus", "protocols.speaker_out.enrol": 1}
    assert sum("enrol" in why for _, why in study.check(settings).attrs["excluded"]) == 2


def test_a_key_that_every_system_overrules_is_noticed(study):
    settings = {"systems.own.classifier": "svm", "sweep": {"classifier.name": ["lda", "knn"]}}
    assert any("every system has its own" in each for each in study.check(settings).attrs["notices"])


def test_a_section_written_in_short_survives_a_change_of_another_key():
    settings = {
        "systems.best": ["mfcc"],
        "systems.best.classifier": "svm",
        "systems.best.classifier.stages": 2,
    }
    best = load_recipe("best_emodb", settings).recipe.full_systems["best"]
    assert (best.features, best.classifier.name) == (["mfcc"], "svm")
    wider = {"features": {"mfb": {"kind": "FBANK"}}, "systems": {"best": {"measures": "scores"}}}
    assert load_recipe({"extends": "best_emodb"} | wider).recipe.systems["best"].features == [
        "mfcc",
        "prosody",
    ]


def test_another_split_drops_the_inherited_column():
    first = {"extends": "demo", "protocols": {"parts": {"split": "group", "by": "session"}}}
    assert load_recipe(first, ["protocols.parts.split=fixed"]).recipe.protocols["parts"].column == "set"
    both = ["protocols.parts.by=fold", "protocols.parts.split=fixed"]
    assert load_recipe(first, both).recipe.protocols["parts"].column == "fold"


@pytest.mark.parametrize("key", ["corpus.path", "corpus.2.path"])
def test_a_key_of_pooled_corpora_needs_a_place(key):
    with pytest.raises(HtkwrapError, match=r"list of 2.* as corpus\.0\.path"):
        load_recipe("paper", {key: "x"})


def test_changed_noises_are_another_run(study, tmp_path):
    (tmp_path / "noises").mkdir()
    keys = []
    for seed in (0, 1, 0):
        soundfile.write(tmp_path / "noises/fan.wav", np.random.default_rng(seed).normal(0, 0.1, 8000), 16000)
        keys.append(compute_digest(study_of(study.recipe, "augment.noises.folder=noises").key))
    assert keys[0] == keys[2] != keys[1]


def test_a_mappings_keys_are_its_own_and_not_its_parents():
    with pytest.raises(HtkwrapError, match=r"^recipe: model\.states"):
        load_recipe({"extends": "demo", "model": {"states": 0}})
