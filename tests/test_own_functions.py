"""A changed function of the user's is computed again, even under its old version. An unchanged one is not."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import htkwrap
from htkwrap import FunctionFeatures, FunctionMeasure, NeutralModel
from htkwrap.features.own import COUNT

pytestmark = pytest.mark.usefixtures("one_core")
# Each has a function `g` of the samples, which the VALUE changes.
SOURCES = {
    "constant": "g = lambda x: VALUE",
    "helper imported inside": "def g(x):\n import helper\n return helper.value",
    "attribute": "def g(x): return g.k\ng.k = VALUE",
    "wrapped callable": "import functools\nclass A:\n def __call__(self, x): return self.k\n"
    "g = functools.wraps(len)(A()); g.k = VALUE",
    "file": "g = lambda x: int(file.read_text())",
    "only long items": "g = lambda x: VALUE * (len(x) == lengths.max())",
    "only short items": "g = lambda x: VALUE * (len(x) == lengths.min())",
}


@pytest.fixture(scope="module")
def data(own_cache):
    return htkwrap.load("csv", "demo_emotions")


def levels(samples):
    return np.log(samples[: len(samples) // 160 * 160].reshape(-1, 160).std(axis=1, keepdims=True) + 1e-4)


class Counted:
    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, samples, rate):
        self.calls += 1
        return self.function(samples)


@pytest.mark.parametrize("name", SOURCES)
def test_an_edit_under_the_old_version_is_noticed(data, name, tmp_path, monkeypatch):
    names = {"file": tmp_path / "value", "lengths": data.samples}
    measure = FunctionMeasure(lambda x, rate: [names["g"](x)], version=name)
    features = FunctionFeatures(
        function=lambda x, rate: np.full((len(x) // 160, 1), names["g"](x)), size=1, version=name
    )
    for value in (1, 2):
        monkeypatch.setitem(sys.modules, "helper", SimpleNamespace(value=value))
        names["file"].write_text(str(value))
        exec(SOURCES[name].replace("VALUE", str(value)), names)
        assert measure.transform(data).to_numpy().max() == value
        assert measure.table(data).values.max() == value
        assert features.extract(data.speech).rows().max() == value


def test_an_unchanged_function_is_taken_from_the_cache(data):
    for use, function in [
        (lambda own: FunctionMeasure(own, "kept").table(data).values, np.std),
        (
            lambda own: FunctionFeatures(function=own, size=1, version="kept").extract(data.speech).rows(),
            levels,
        ),
    ]:
        first, second = Counted(function), Counted(function)
        assert np.array_equal(use(first), use(second))
        assert (first.calls, second.calls) == (len(data) + COUNT, COUNT)


def test_folds_and_searches_share_what_was_measured(data):
    function = Counted(np.std)
    pipeline = make_pipeline(FunctionMeasure(function, "folds"), GaussianNB())
    search = GridSearchCV(pipeline, {"gaussiannb__var_smoothing": [1e-9, 1e-3]})
    htkwrap.cross_validate(search, data, folds=2)
    assert len(data) < function.calls < 1.5 * len(data)
    function.calls = 0
    htkwrap.cross_validate(search, data, folds=2)
    assert function.calls == COUNT


def test_a_function_may_fail_on_items_that_were_left_out(data):
    def only_long(samples, rate):
        assert len(samples) > data.samples.min()
        return [len(samples)]

    long = data[data.samples > data.samples.min()]
    assert FunctionMeasure(only_long, 1).transform(long).iloc[:, 0].tolist() == long.samples.tolist()
    with pytest.raises(AssertionError):
        FunctionMeasure(only_long, 1).transform(data)


def test_a_fitted_neutral_model_notices_an_edit_to_its_features(data):
    reference, shift = htkwrap.load("timit", "demo_reference"), SimpleNamespace(by=0)

    def scores(version):
        shift.by = 0
        features = FunctionFeatures(function=lambda x, rate: levels(x) + shift.by, size=1, version=version)
        model = NeutralModel(reference, features, mixtures=1, passes=1).fit(data[:4])
        before, shift.by = model.transform(data[:4]).to_numpy(), 1
        return before, model.transform(data[:4]).to_numpy()

    before, after = scores("neutral")
    assert not np.allclose(before, after, equal_nan=True)
    np.testing.assert_allclose([before, after], scores(None), rtol=1e-5)


def test_measures_keep_their_columns(data):
    first = len(data.waveform(0))
    measure = FunctionMeasure(lambda x, rate: {"a" if len(x) == first else "b": np.std(x)}, version=1)
    measure.transform(data[:1])
    with pytest.raises(htkwrap.HtkwrapError, match="same measures"):
        measure.transform(data[:2])
