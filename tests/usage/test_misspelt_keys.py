"""Keys whose spelling only the corpus, or a stream's kind, can show."""

import pytest
import yaml
from own_study import SEQUENCE, Study

import htkwrap
from htkwrap.core.errors import InputError
from htkwrap.recipes.loading import load_recipe
from htkwrap.runs.study import examine_recipe


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def planned(recipe, *settings):
    with htkwrap.using(engine="builtin"):
        return examine_recipe(load_recipe(recipe, settings), None).plan.recipe


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("mbfb", "mfb"),
        ("fuor", "four"),
        ("speakerout", "speaker_out"),
        ("Labels", "labels"),
        ("mael", "male"),
    ],
)
def test_a_misspelt_name_is_a_fault_with_its_line(study, written, meant):
    study.text += f"names: {{{meant}: Ours}}\n"
    assert planned(study.recipe).names == {meant: "Ours"}
    study.text = study.text.replace(f"{meant}: Ours", f"{written}: Ours")
    faults = study.faults({"seed": 1})
    assert f"study.yaml:7: names.{written}: " in faults
    assert f"Did you mean '{meant}'?" in faults


def test_a_sequence_recipe_names_its_systems_and_tasks(tmp_path):
    study = Study(tmp_path, SEQUENCE)
    faults = study.faults({"names": {"combined": "Ours", "sequence": "Turns", "combind": "Ours"}})
    assert faults.splitlines() == [
        "--set names: names.combind: no system, task, protocol, variant, corpus or group has this name. "
        "Did you mean 'combined'?"
    ]


def test_a_misspelt_place_is_a_fault(study):
    for row in study.rows:
        row["emotion"] = row["emotion"].replace("happiness", "pride")
    assert "places.arusal: this is no target. Did you mean 'arousal'?" in study.faults({"places.arusal": {}})
    study.text += "targets: [arousal]\nplaces: {arousal: {Pride: 0.4, angry: 0.9, boredom: -1}}\n"
    assert planned(study.recipe).places == {"arousal": {"pride": 0.4, "angry": 0.9, "boredom": -1}}
    faults = study.faults({"places.arousal.prde": 0.4})
    assert "places.arousal.prde: the corpus has no such emotion. Did you mean 'pride'?" in faults


def test_keys_for_another_corpus_are_dropped_when_they_are_inherited(study):
    study.text = study.text.replace("path: labels.csv", "path: theirs.csv")
    study.text += "names: {theirs: Theirs, mfb: Ours}\ntargets: [arousal]\nplaces: {arousal: {Pride: 0.4}}\n"
    child = study.folder / "child.yaml"
    child.write_text(yaml.safe_dump({"extends": str(study.recipe), "corpus": {"path": "labels.csv"}}))
    for recipe in (
        planned(child),
        planned(child, "seed=1"),
        planned(study.recipe, "corpus.path=" + str(study.folder / "labels.csv")),
    ):
        assert recipe.names == {"mfb": "Ours"}
        assert recipe.places == {"arousal": {}}
    with pytest.raises(InputError, match=r"names\.theirs"):
        planned(child, "names.theirs=Theirs")
    child.write_text(child.read_text() + "names: {lables: Mine}\n")
    with pytest.raises(InputError, match="Did you mean 'labels'"):
        planned(child)


@pytest.mark.parametrize(
    ("recipe", "setting", "expected"),
    [
        ("demo", "features.mfb.chanels=20", "features.mfb.chanels: unknown key. Did you mean 'channels'?"),
        ("demo", "classifier.alpha=1", "unknown key. Did you mean 'classifier.settings.alpha'?"),
        ("demo", "classifier.settings.C=1", "--set classifier.settings.C: classifier: lda takes shrinkage"),
        ("encoder_emodb", "features.encoder.layer=4", "Did you mean 'layers'?"),
        ("encoder_emodb", "features.encoder.xxx=4", "Known: chunk, device, dimensions, kind, layers, model,"),
        ("encoder_emodb", "features.encoder.device=gpu", "there is no device 'gpu'. Expected auto, cpu,"),
    ],
)
def test_a_streams_key_is_answered_with_those_of_its_kind(recipe, setting, expected):
    with pytest.raises(InputError) as error:
        load_recipe(recipe, [setting])
    assert expected in str(error.value)
