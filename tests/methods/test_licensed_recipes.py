"""The papers' own recipes, whole, on generated trees in the licensed corpora's layouts."""

import pandas as pd
import pytest
import trees
import yaml

import htkwrap


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("licensed")
    trees.timit(folder / "timit", upper=True)
    return folder


def test_busso_ema(data, tmp_path):
    trees.ema(data / "ema")
    results = htkwrap.run("busso_ema", data=data, out=tmp_path, engine="builtin", jobs=1)
    assert len(results) == 2 * 2 * 2 * 4
    assert results.query("protocol == 'speaker_out'")["low"].isna().all()  # three speakers
    tested = pd.read_csv(tmp_path / "predictions.csv").query("system == 'mfb' and task == 'four'")
    assert tested.groupby("protocol").size().to_dict() == {"paper": 100 * 120, "speaker_out": 600}
    assert len(pd.read_csv(tmp_path / "excluded.csv")) == 80
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in page for text in ("accuracy 78", "right, published", "too few speakers"))
    assert "reference (held out)" in (tmp_path / "figures/scores_mfb.svg").read_text("utf-8")


def test_busso_ccd(data, tmp_path):
    labels = pd.read_csv(trees.ccd(data / "ccd") / "labels.csv")
    htkwrap.run("busso_ccd", data=data, out=tmp_path, engine="builtin", jobs=1)
    tested = pd.read_csv(tmp_path / "predictions.csv").query("system == 'mfb' and protocol == 'speaker_out'")
    assert set(tested["id"]) == set(labels.query("agreement >= 0.75")["path"])
    assert yaml.safe_load((tmp_path / "recipe.yaml").read_text())["audio"]["sample_rate"] == 8000
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "UAR 63" in page
    assert "accuracy 78" not in page  # EMA's figure, in the recipe that this one extends


def test_huebner_smartkom(data, tmp_path):
    trees.smartkom(data / "smartkom")
    results = htkwrap.run("huebner_smartkom", data=data, out=tmp_path, engine="builtin", jobs=1)
    assert len(results) == 3 * 2 * 3
    tested = pd.read_csv(tmp_path / "predictions.csv").query(
        "system == 'combined' and protocol == 'speaker_out'"
    )
    assert len(tested) + len(pd.read_csv(tmp_path / "excluded.csv")) == 8 * 21
    assert set(" ".join(tested["truth"]).split()) == {"anger", "helplessness", "joy", "neutral"}
    assert "published (%)" in (tmp_path / "report.html").read_text("utf-8")
