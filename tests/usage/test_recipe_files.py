import json
import subprocess
import sys
from pathlib import Path

import pytest
from own_study import cli

from htkwrap.core.errors import InputError
from htkwrap.recipes.loading import as_yaml, list_shipped_recipes, load_recipe
from htkwrap.recipes.utterance.settings import UtteranceRecipe

BOMB = "a: &a [x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 6)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text, *settings, parent="demo"):
    Path("a.yaml").write_text(f"extends: {parent}\n{text}", "utf-8")
    return load_recipe("a.yaml", settings).recipe


def refusal(text, *settings, **parent):
    with pytest.raises(InputError) as error:
        load(text, *settings, **parent)
    return str(error.value)


def test_every_fault_has_its_line():
    text = "modle: 1\nmodel:\n  states: 2\n  states: 0\nclassifier: {settings: {c: 1}}\nextend: demo\n"
    assert sorted(refusal(text).splitlines()) == [
        "a.yaml:2: modle: unknown key. Did you mean 'model'?",
        "a.yaml:5: model.states is given twice, first on line 4",
        "a.yaml:5: model.states: should be greater than or equal to 1, not 0",
        "a.yaml:6: classifier.settings.c: unknown key. Did you mean 'C'?",
        "a.yaml:7: extend: unknown key. Did you mean 'extends'?",
    ]


def test_an_unknown_key_hides_no_conflict():
    assert "a.yaml:3: systems.a: no features are called 'mbf'" in refusal("modle: 1\nsystems: {a: mbf}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model:\n#  states: 2", "a.yaml:2: model has no value"),
        ("adaptation:", "adaptation has no value"),
        ("protocols: {papr: null}", "protocols.papr: null removes a key, and there is none"),
        ("modle: null", "Did you mean 'model'?"),
        ("corpus: null", "corpus: this key is required"),
        ("protocols: {paper: null, speaker_out: null}", "protocols: this may not be empty"),
        ("tasks: {four: {Anger: a, anger: b, c: d}}", "are one name"),
        ("corpus: {merge: {Anger: a, anger: b}}", "are one name"),
        ("tasks: {four: [Anger, anger]}", "at least two emotions"),
        ("tasks: {four: [' ', a]}", "may not be blank"),
        ('title: "\\ud800"', "gives no text"),
        ('corpus: {path: "data\\03"}', "single quotes"),
        ("title: !!python/object/apply:os.getcwd []", "no tag"),
        ("x: &a [*a]", "at most"),
        pytest.param(BOMB, "at most 10,000 values", id="aliases"),
        pytest.param("x: " + "[" * 5000, "nested at most 12 deep", id="nesting"),
        pytest.param("#" * 100_001, "at most 100,000 bytes", id="size"),
    ],
)
def test_refusals_name_their_cause(text, expected):
    assert expected in refusal(text)


@pytest.mark.parametrize("parent", ["a", "null", "[demo]", "~nobody/x", pytest.param("x" * 5000, id="long")])
def test_a_parent_that_cannot_be_had(parent):
    assert refusal("", parent=parent).startswith("a.yaml:1: ")


@pytest.mark.parametrize(
    "labels", ["[1, 3:, no, NA, Ärger, 03]", "\n  - 1\n  - 3:\n  - no\n  - NA\n  - Ärger\n  - 03"]
)
def test_labels_stay_text(labels):
    recipe = load(f"tasks:\n  four: {labels}")
    assert list(recipe.tasks["four"]) == ["1", "3:", "no", "na", "ärger", "03"]
    Path("b.yaml").write_text(as_yaml(recipe), "utf-8")
    assert load_recipe("b.yaml").recipe == recipe


@pytest.mark.parametrize(
    "key",
    [
        k
        for k, field in UtteranceRecipe.model_fields.items()
        if not field.is_required() and k not in ("features", "tasks")
    ],
)
def test_null_gives_the_default_whether_or_not_the_parent_has_the_key(key):
    default = UtteranceRecipe.model_fields[key].default
    assert getattr(load(f"{key}: null"), key) == getattr(load("", f"{key}=null"), key) == default


def test_set_reaches_into_sections_that_the_parent_lacks():
    recipe = load("", "adaptation.tau=3", "corpus.merge.x=[a, b]", "corpus.path=a #1: b.csv")
    assert (recipe.adaptation.tau, recipe.corpus.merge, recipe.corpus.path) == (
        3,
        {"x": ["a", "b"]},
        "a #1: b.csv",
    )


def test_yaml_merges_and_pasted_blanks():
    text = "features:\n\xa0 a:\xa0&a {kind: MFCC}\n  b: &b {kind: FBANK, channels: 20}\n  c: {<<: [*a, *b]}"
    coding = load(text).features["c"]
    assert (coding.kind, coding.channels) == ("MFCC", 20)


@pytest.mark.parametrize("parent", list_shipped_recipes())
def test_new_starts_from_any_recipe(parent):
    assert "check 'my own/plain.yaml'" in cli("new", "my own/plain", "--from", parent).out
    assert load_recipe("my own/plain.yaml").recipe == load_recipe(parent).recipe
    cli("new", "own", "--from", "my own/plain.yaml", "--corpus", "a #1/labels.csv")
    recipe = load_recipe("own.yaml").recipe
    assert recipe.corpus.model_dump(exclude_defaults=True) == {"format": "csv", "path": "a #1/labels.csv"}
    assert recipe.published is None
    assert "left alone" in cli("new", "own").error


def test_the_schema_lets_one_item_stand_for_a_list():
    schema = json.loads(cli("schema").out)
    listed, single = schema["$defs"]["Corpus"]["properties"]["exclude"]["anyOf"][0]["anyOf"]
    assert listed["items"] == single


def test_list_says_what_data_is_there():
    Path("emodb/wav").mkdir(parents=True)
    lines = {line.split()[0]: line for line in cli("list", "--data", ".").out.splitlines()}
    assert "timit_sample: will be downloaded; emodb: present" in lines["busso_emodb"]
    assert "ema: missing" in lines["busso_ema"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "htkwrap", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pydantic", "numba", "sklearn", "matplotlib"}


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("classifier: {name: ridge}", [], {}),
        ("classifier: {name: LDA}", [], {"shrinkage": 0.7}),
        ("classifier: {name: svm, settings: {C: 2}}", [], {"C": 2}),
        ("", ["classifier.name=ridge"], {}),
        ("", ["classifier.settings.C=2", "classifier.name=svm"], {"C": 2}),
    ],
)
def test_another_classifier_drops_the_inherited_settings(text, settings, expected):
    classifier = load(text, *settings, parent="best_emodb").classifier
    assert (classifier.settings.model_dump(exclude_none=True), classifier.combine) == (expected, "joint")


def test_a_corpus_of_ones_own_keeps_its_own_labels():
    written = load("corpus: {format: csv, path: a.csv}", parent="huebner_emodb").corpus
    assert written == load("", "corpus.format=csv", "corpus.path=a.csv", parent="huebner_emodb").corpus
    assert (written.merge, written.emotions, written.sequences) == ({}, [], "auto")
    assert load("corpus: {path: elsewhere}", parent="huebner_emodb").corpus.merge == {"joy": ["happiness"]}


def test_set_reaches_into_a_list_of_corpora():
    pooled = "corpus: [{format: emodb, path: a}, {format: ravdess, path: b}]"
    assert [each.path for each in load(pooled, "corpus.1.path=c").corpora] == ["a", "c"]


def test_a_mapping_is_a_recipe():
    mapping = {"extends": "demo", "model": {"mixtures": 2}, "tasks": {"four": (1, 2)}, "adaptation": None}
    assert load_recipe(mapping).recipe == load("model: {mixtures: 2}\ntasks: {four: [1, 2]}")
    assert "from Python" in refusal("classifier: {estimator: os.system}")


def test_the_makefile_learns_which_extras_a_recipe_needs():
    assert cli("extras", "demo", "--jobs", 2).out.split() == []
    assert cli("extras", "encoder_emodb", "--set", "measures=[pooled, egemaps]").out.split() == [
        "encoder",
        "opensmile",
    ]
