"""Variants of a recipe, against separate runs and `compare`."""

import re

import numpy as np
import pandas as pd
import pytest
from running import study_of

import htkwrap
from htkwrap import HtkwrapError
from htkwrap.recipes.loading import load_recipe

QUICK = {"features.mfcc": None, "tasks.binary": None, "protocols.paper": None, "model.passes": 1}
VARIANTS = {
    "small": {"model.mixtures": 1},
    "adapted": {"adaptation": {"tau": 5}},
    "knn": {"classifier": "knn"},
}


def run(out, recipe="demo", **settings):
    htkwrap.run(recipe, settings=settings, out=out, engine="builtin", jobs=1)
    return out


def test_each_variant_is_its_own_run_compared_with_the_recipe_and_corrected_for_their_number(tmp_path):
    whole = run(tmp_path / "whole", **QUICK, variants=VARIANTS)
    table = pd.read_csv(whole / "variants.csv", index_col="variant")
    assert list(table.index) == list(VARIANTS)
    for name, changes in VARIANTS.items():
        [alone] = htkwrap.compare(whole, run(tmp_path / name, **QUICK | changes)).itertuples()
        ours = table.loc[name, ["value", "difference", "p_uncorrected"]].tolist()
        assert ours == pytest.approx([alone.second, alone.difference, alone.p])
    ordered = table.sort_values("p_uncorrected")
    holm = np.maximum.accumulate(ordered["p_uncorrected"].to_numpy() * [3, 2, 1]).clip(max=1)
    np.testing.assert_allclose(ordered["p"], holm)
    assert (whole / "tables/variants.tex").read_text().count("small") == 1
    again = run(tmp_path / "again", whole / "recipe.yaml")
    assert (again / "variants.csv").read_text() == (whole / "variants.csv").read_text()


def test_a_sweep_is_variants_and_a_point_on_other_items_gets_no_test(tmp_path):
    sweep = {
        "model.mixtures": [1],
        "tasks.four": [["anger", "happiness", "neutral", "sadness"], ["anger", "sadness"]],
    }
    table = pd.read_csv(
        run(tmp_path, **QUICK, sweep=sweep, variants={"small": VARIANTS["small"]}) / "variants.csv"
    )
    assert table["variant"][2] == "model.mixtures=1, tasks.four=[anger, sadness]"
    assert table["difference"][0] == table["difference"][1]
    assert table["p"].isna().tolist() == [False, False, True]


def test_variants_of_sequences(tmp_path):
    settings = {"systems": {"combined": "all"}, "protocols.paper": None, "rescoring": None, "model.passes": 1}
    changes = {"silence.method": "none"}
    whole = run(tmp_path / "whole", "demo_sequence", **settings, variants={"kept": changes})
    [alone] = htkwrap.compare(
        whole, run(tmp_path / "alone", "demo_sequence", **settings | changes)
    ).itertuples()
    [ours] = pd.read_csv(whole / "variants.csv").itertuples()
    assert (ours.value, ours.difference, ours.p) == pytest.approx((alone.second, alone.difference, alone.p))


def test_a_new_system_is_compared_with_the_first(tmp_path):
    other = {"other": {"systems.voice": {"measures": "prosodic"}}}
    [row] = pd.read_csv(run(tmp_path, **QUICK, variants=other) / "variants.csv").itertuples()
    assert (row.system, row.against, row.difference) == (
        "voice",
        "mfb",
        pytest.approx(row.value - row.recipe_value),
    )


def test_nested_keys_change_only_what_they_name(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: demo\nadaptation: {tau: 3}\nvariants: {v: {seed: 1}}")
    (tmp_path / "b.yaml").write_text("extends: a\nvariants: {v: {model: {mixtures: 2}, adaptation: null}}")
    [variant] = load_recipe(tmp_path / "b.yaml").list_variants()
    recipe = variant.loaded.recipe
    assert (recipe.model.mixtures, recipe.model.passes, recipe.adaptation, recipe.seed) == (2, 2, None, 0)


@pytest.mark.parametrize(
    ("recipe", "changes", "complaint"),
    [
        ("demo", "{seed: 1}", "changes the items, labels or folds that are tested (binary under paper)"),
        ("demo", "{corpus.sample: 100}", "changes the items"),
        ("demo", "{tasks.four: [anger, sadness]}", "changes the items"),
        ("demo", "{protocols.speaker_out.folds: 2}", "changes the items"),
        ("demo_sequence", "{unlabelled: pause}", "changes the items"),
        ("demo", "{model.mixturs: 2}", "Did you mean 'mixtures'?"),
        ("demo", "{extends: best_emodb}", "a variant cannot change extends"),
        ("demo", "{model.edit: absent.hed}", "In the variant v:"),
        ("demo", "{}", "may not be empty"),
    ],
)
def test_a_variant_that_cannot_be_compared_is_refused_before_training(recipe, changes, complaint):
    with pytest.raises(HtkwrapError, match=re.escape(complaint)):
        study_of(recipe, f"variants.v={changes}")


def test_a_variant_that_changes_nothing_is_pointed_out():
    assert "changes nothing" in study_of("demo", "variants.v={adaptation: null}").findings.notices[-1]
