"""What is done otherwise for large inputs, or for speed, gives what the plain way does."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
from recording import FOLDER
from sklearn.base import BaseEstimator, clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import htkwrap
from htkwrap import audio
from htkwrap.audio import recordings
from htkwrap.classifiers import linear
from htkwrap.classifiers.examples import Examples
from htkwrap.core.errors import InputError
from htkwrap.formats import results
from htkwrap.measures.table import Table, compute_moments
from htkwrap.measures.transformer import Transformer


@pytest.mark.parametrize("settled", [False, True])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("kind", ["WAV", "NIST", "WAVEX"])
def test_a_long_plain_file_gives_its_samples(kind, channels, settled, tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "CLOCK_NS", -1 if settled else 10**12)
    samples = np.random.default_rng([channels, settled]).integers(
        -9000, 9000, (70 * 16000, channels), np.int16
    )
    soundfile.write(path := tmp_path / "long.wav", samples, 16000, "PCM_16", format=kind)
    with htkwrap.using(cache=tmp_path / "cache"):
        assert np.array_equal(audio.load([audio.Clip(path, channel=0)], 16000), samples[:, 0])
        last = audio.Clip(path, 65.0, 99.0, channels - 1)
        assert np.array_equal(audio.load([last], 16000), samples[65 * 16000 :, -1])
    assert (tmp_path / "cache").exists() != (settled and channels == 1)


def test_a_file_that_is_read_in_place_may_not_change(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "CLOCK_NS", -1)
    samples = np.random.default_rng(0).integers(-9000, 9000, 70 * 16000, np.int16)
    soundfile.write(path := tmp_path / "long.wav", samples, 16000)
    signal = audio.open_signal([audio.Clip(path)], 16000)
    assert np.array_equal(signal[:9], samples[:9])
    soundfile.write(path, samples[1:], 16000)
    with pytest.raises(InputError, match="changed while it was in use"):
        signal[:9]


@pytest.mark.parametrize("text", ["plain", "a, b", 'say "no"', "two\nlines", "=1+1", "-3", "\udcff"])
def test_a_large_table_is_written_as_a_small_one_is(text, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "CELLS_AT_ONCE", 20)
    random = np.random.default_rng(0)
    with results.allow_any_file_names():
        table = pd.DataFrame(
            {
                "id": pd.Series([text, None, "other"] * 9, dtype=object),
                "=odd, name": np.where(random.random(27) < 0.2, np.nan, random.normal(size=27).round(4)),
                "count": np.arange(27),
                "sure": random.random(27) < 0.5,
            }
        )
        results.write_large_csv(tmp_path / "large.csv", table)
        results.write_csv(small := io.StringIO(), table)
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "large.csv"), pd.read_csv(io.StringIO(small.getvalue()))
    )


def test_rows_in_blocks_are_the_rows():
    random = np.random.default_rng(0)
    values = np.where(random.random((3000, 400)) < 0.01, np.nan, random.normal(5, 2, (3000, 400)))
    table, rows = Table.of(values), random.permutation(3000)[:1000]
    assert len(list(table.split_rows(rows))) > 1
    assert np.array_equal(table.map_rows(lambda block: block, rows), values[rows], equal_nan=True)
    assert np.array_equal(table.missing, np.isnan(values).sum(axis=1))
    mean, deviation = compute_moments(values, rows)
    assert mean == pytest.approx(np.nanmean(values[rows], axis=0))
    assert deviation == pytest.approx(np.nanstd(values[rows], axis=0))


@pytest.mark.parametrize("precision", [np.float32, float])
def test_lda_by_sums_ignores_the_pools_other_rows(precision, monkeypatch):
    monkeypatch.setattr(linear, "ROWS_AT_ONCE", 50)
    random = np.random.default_rng(0)
    truth = np.arange(600) % 3
    values = (random.normal(size=(600, 12)) + random.normal(size=(3, 12))[truth] + 100).astype(precision)
    values[500:, 0], values[500:, 1] = np.nan, 1e6
    examples = Examples.from_arrays(values, truth, list("abc")).take(np.arange(420))
    ours = linear.fit_lda(examples, 0, 0.7).compute_scores(values[420:500])
    assert "sums" in examples.pool.shared

    theirs = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis("lsqr", 0.7, np.full(3, 1 / 3)))
    expected = theirs.fit(values[:420].astype(float), truth[:420]).decision_function(values[420:500])
    assert np.diff(ours) == pytest.approx(np.diff(expected), abs=1e-3)


def test_a_measures_settings_behave_as_scikit_learns_do():
    class Settings:
        def __init__(self, features=None, size=3, **others):
            self.features, self.size = features, size

    ours, theirs = (
        type("Step", (Settings, base), {})(htkwrap.Mfcc()) for base in (Transformer, BaseEstimator)
    )
    assert ours.get_params() == theirs.get_params()
    for step in (ours, theirs):
        step.set_params(features__channels=20, features=htkwrap.Fbank(), size=4)
        with pytest.raises(ValueError, match="sise"):
            step.set_params(sise=1)
    assert clone(ours).get_params() == clone(theirs).get_params()
    assert clone(ours).features is not ours.features
    assert repr(ours.set_params(features=None)) == repr(theirs.set_params(features=None)) == "Step(size=4)"


@pytest.mark.parametrize("recipe", ["demo", "demo_sequence"])
def test_predicting_does_not_import_scikit_learn(recipe, tmp_path):
    few = {"model.mixtures": 2, "model.passes": 1} | ({"protocols.paper": None} if recipe == "demo" else {})
    htkwrap.run(recipe, out=tmp_path / "run", settings=few)
    script = (
        "import sys; from htkwrap.cli.commands import app; "
        "app(['predict', *sys.argv[1:]], standalone_mode=False); assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "run", FOLDER / "wav/u13.wav"], check=True)
