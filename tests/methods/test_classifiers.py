"""Our array forms against the scikit-learn estimators that they were read from."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import ensemble, linear_model, svm
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

from htkwrap import Classifier, ProductOfExperts, Regressor, TwoStage
from htkwrap.classifiers import linear, standard
from htkwrap.classifiers.examples import Examples
from htkwrap.classifiers.fitting import fit_evidence_weights, fit_predictor, search_grid
from htkwrap.classifiers.settings import CLASSIFIERS, ClassifierSettings, FitFunction, RegressorSettings
from htkwrap.measures.table import Column, Table


def problem(classes, weights=None):
    values, truth = make_classification(
        300, 6, n_informative=4, n_classes=classes, weights=weights, flip_y=0, random_state=0
    )
    values = (values - values[:200].mean(axis=0)) / values[:200].std(axis=0)
    return values[:200], truth[:200], values[200:]


def examples(values, truth, sounds=None):
    columns = [Column(str(n), "scores", sound) for n, sound in enumerate(sounds or [""] * values.shape[1])]
    speakers = (np.arange(len(truth)) % 5).astype(str)
    return Examples.from_arrays(Table(columns, values), truth, range(truth.max() + 1), speakers)


def scores(name, values, truth, new, **settings):
    return (
        fit_predictor(ClassifierSettings(name=name, settings=settings), examples(values, truth), 0)
        .parts[0]
        .compute_scores(new)
    )


class EqualPriors(LinearDiscriminantAnalysis):
    """With `lsqr`, since the default solver's covariance differs between versions of scikit-learn."""

    def fit(self, values, truth):
        super().fit(values, truth)
        logs = np.log(self.priors_)
        self.intercept_ -= logs if len(logs) > 2 else np.diff(logs)
        return self


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "name", ["lda", "logistic", "naive_bayes", "random_forest", "extra_trees", "gradient_boosting"]
)
def test_probabilities(name, classes):
    values, truth, new = problem(classes, [0.2, 0.3][: classes - 1])
    equal, trees = np.full(classes, 1 / classes), {"n_estimators": 8}
    theirs = {
        "lda": EqualPriors("lsqr"),
        "logistic": linear_model.LogisticRegression(class_weight="balanced"),
        "naive_bayes": GaussianNB(priors=equal),
        "random_forest": ensemble.RandomForestClassifier(class_weight="balanced", random_state=0, **trees),
        "extra_trees": ensemble.ExtraTreesClassifier(class_weight="balanced", random_state=0, **trees),
        "gradient_boosting": ensemble.GradientBoostingClassifier(init="zero", random_state=0, **trees),
    }[name]
    theirs.fit(values, truth, *[compute_sample_weight("balanced", truth)] * (name == "gradient_boosting"))
    ours = scores(name, values, truth, new, **(trees if "n_estimators" in CLASSIFIERS[name].settings else {}))
    np.testing.assert_allclose(softmax(ours, axis=1), theirs.predict_proba(new), atol=4e-3)


@pytest.mark.parametrize("name", ["ridge", "linear_svm", "svm"])
def test_margins(name):
    values, truth, new = problem(3, [0.2, 0.3])
    weights = compute_sample_weight("balanced", truth)
    if name == "ridge":
        theirs = linear_model.RidgeClassifier().fit(values, truth, weights).decision_function(new)
    else:
        machine = svm.SVC(kernel="linear" if name == "linear_svm" else "rbf", gamma="auto")
        theirs = np.transpose(
            [machine.fit(values, truth == n, weights).decision_function(new) for n in range(3)]
        )
    np.testing.assert_allclose(scores(name, values, truth, new), theirs, atol=0.02)


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("C", [0.01, 10])
def test_logistic_regression_minimises_its_penalised_loss(C):
    values, _, _ = problem(2)
    truth = (values[:, 0] + values[:, 1] ** 2 > np.median(values[:, 0] + values[:, 1] ** 2)).astype(int)
    odds = np.diff(scores("logistic", values, truth, np.vstack([np.zeros(6), np.eye(6)]), C=C))[:, 0]
    bias, weights = odds[0], odds[1:] - odds[0]
    errors = truth - 1 / (1 + np.exp(-values @ weights - bias))
    np.testing.assert_allclose(values.T @ errors, weights / C, atol=0.05)


def test_neighbours():
    values, _, new = problem(2)
    truth = (values[:, 0] > np.median(values[:, 0])).astype(int)
    ours = scores("knn", values, truth, new).argmax(axis=1)
    np.testing.assert_array_equal(ours, KNeighborsClassifier().fit(values, truth).predict(new))


def test_equation_3_multiplies_over_the_classes_found():
    values, truth, new = problem(3)
    values[truth == 2, 4:] = np.nan  # one emotion never shows C, so C is left out
    values[::7, :2] = new[::3, :2] = np.nan
    new[0] = np.nan
    expected = np.ones((len(new), 3))
    for columns in (slice(0, 2), slice(2, 4)):
        known, found = ~np.isnan(values[:, columns.start]), ~np.isnan(new[:, columns.start])
        lda = EqualPriors("lsqr").fit(values[known, columns], truth[known])
        expected[found] *= lda.predict_proba(new[found, columns])
    found = fit_predictor(ClassifierSettings(), examples(values, truth, "AABBCC"), 0).compute_scores(new)
    np.testing.assert_allclose(np.exp(found), expected, atol=1e-9)
    assert found[0].argmax() == 0


def test_learned_weights_silence_a_class_that_only_overfits():
    random, truth = np.random.default_rng(0), np.arange(120) % 2
    values = np.c_[truth + 0.6 * random.normal(size=120), random.normal(size=(120, 40))]
    useful, noise = fit_predictor(
        ClassifierSettings(combine="weighted"), examples(values, truth, "A" + "B" * 40), 0
    ).weights
    assert useful > 0.6
    assert noise < 0.2


def test_the_first_stage_alone_decides_on_neutral():
    values, truth, new = problem(3)
    staged = (
        fit_predictor(ClassifierSettings(stages=2), examples(values, truth), 0)
        .compute_scores(new)
        .argmax(axis=1)
    )
    gate = LinearDiscriminantAnalysis(priors=[0.5, 0.5]).fit(values, truth > 0)
    which = LinearDiscriminantAnalysis(priors=[0.5, 0.5]).fit(values[truth > 0], truth[truth > 0])
    np.testing.assert_array_equal(staged, np.where(gate.predict(new), which.predict(new), 0))


def test_a_grid_takes_what_generalises():
    values = np.random.default_rng(0).normal(size=(200, 2))
    truth = (np.hypot(*values.T) > 1.2).astype(int)
    grid = ClassifierSettings(name="svm", grid={"gamma": ["10000", "1", "0.00001"]})
    assert search_grid(grid, examples(values, truth), 0).settings.gamma == 1


def test_calibration_recovers_a_known_temperature():
    random = np.random.default_rng(0)
    logits = random.normal(size=(5000, 3))
    assert fit_evidence_weights(
        10 * logits[..., None], (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    ) == pytest.approx([0.1], rel=0.1)


@pytest.mark.parametrize("shrinkage", [0.01, 0.7])
@pytest.mark.parametrize("width", [5, 150, 400])
@pytest.mark.parametrize("oddity", ["none", "constant", "constant in the fold", "outlier left out"])
def test_a_folds_discriminant_is_scikit_learns(shrinkage, width, oddity):
    """Whether it comes from the values, from their smaller dual system or from the pool's sums."""
    random, truth = np.random.default_rng(width), np.arange(150) % 7 % 3
    values = (random.normal(size=(150, width)) + random.normal(0, 0.3, (3, width))[truth]) * 30 + 500
    values[: {"constant": 150, "constant in the fold": 130}.get(oddity, 0), 1] = 7
    values[140, 2] += 1e7 * (oddity == "outlier left out")
    pool, train = examples(values, truth), np.arange(130)
    ours = linear.fit_lda(pool.take(train), 0, shrinkage).compute_scores(values)
    scaled = (values - values[train].mean(axis=0)) / np.where(
        values[train].std(axis=0), values[train].std(axis=0), 1
    )
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage, np.full(3, 1 / 3)).fit(scaled[train], truth[train])
    np.testing.assert_allclose(softmax(ours, axis=1), theirs.predict_proba(scaled), atol=1e-3)
    assert ("sums" in pool.pool.shared) == (shrinkage > 0.1 and width < 260)


@pytest.mark.parametrize("width", [20, 100])
def test_without_shrinkage_the_discriminant_takes_the_pseudo_inverse(width):
    random, truth = np.random.default_rng(width), np.arange(60) % 3
    values = random.normal(size=(70, width)) + 0.2 * random.normal(size=(3, width))[np.arange(70) % 3]
    values, new = values[:60], values[60:]
    ours = linear.fit_lda(examples(values, truth), 0).compute_scores(new)
    theirs = LinearDiscriminantAnalysis(priors=np.full(3, 1 / 3)).fit(values, truth).decision_function(new)
    ours, theirs = (each - each.mean(axis=1, keepdims=True) for each in (ours, theirs))
    np.testing.assert_allclose(ours, theirs * np.vdot(ours, theirs) / np.vdot(theirs, theirs), atol=1e-6)
    assert np.abs(ours).sum() == pytest.approx(np.abs(theirs).sum(), rel=0.06)  # n, or n - classes


def test_the_corpus_priors_give_the_higher_accuracy_and_equal_ones_the_higher_recall():
    random = np.random.default_rng(0)
    truth = (random.random(4000) < 0.1).astype(int)
    values = (truth + random.normal(size=4000))[:, None]
    equal, corpus = (
        fit_predictor(ClassifierSettings(priors=priors), examples(values, truth), 0)
        .compute_scores(np.array([[0.6], [2.2], [3.8]]))
        .argmax(axis=1)
        for priors in ("equal", "corpus")
    )
    assert (equal.tolist(), corpus.tolist()) == ([1, 1, 1], [0, 0, 1])  # Bayes's thresholds are 0.5 and 2.7


@pytest.mark.parametrize("name", sorted(set(RegressorSettings.KNOWN) - {"cross_corpus"}))
def test_regressors(name):
    values, _, new = problem(2)
    truth = values[:, 0] - values[:, 1] ** 2
    truth = (truth - truth.mean()) / truth.std()
    trees = {"n_estimators": 8} if name == "random_forest" else {}
    theirs = {
        "ridge": linear_model.Ridge(6),
        "svm": svm.SVR(gamma="auto"),
        "random_forest": ensemble.RandomForestRegressor(max_features="sqrt", random_state=0, **trees),
    }[name]
    ours = fit_predictor(
        RegressorSettings(name=name, settings=trees), Examples.from_arrays(values, truth, []), 0
    ).compute_scores(new)
    np.testing.assert_allclose(ours[:, 0], theirs.fit(values, truth).predict(new), atol=0.01)


def test_a_dev_part_alone_decides_the_grid():
    values = np.random.default_rng(0).normal(size=(200, 2))
    truth = (np.hypot(*values.T) > 1.2).astype(int)
    truth[150:] = 1 - truth[150:]  # on dev the setting that learns is the worse one
    pool = examples(values, truth).pool
    grid = ClassifierSettings(name="svm", grid={"gamma": ["1", "10000"]})
    assert search_grid(grid, Examples(pool, np.arange(150), np.arange(150, 200)), 0).settings.gamma == 10000


@parametrize_with_checks([Classifier(), Regressor(), TwoStage(linear_model.LogisticRegression())])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_ensembles_nest_and_can_be_searched():
    values, truth, new = problem(3)
    labels = np.array(["anger", "neutral", "joy"])[truth]
    model = TwoStage(ProductOfExperts(LinearDiscriminantAnalysis(), experts=[[0, 1, 2], [3, 4, 5]]))
    found = GridSearchCV(model, {"estimator__weighted": [False, True]}, cv=2).fit(values, labels)
    gate = found.best_estimator_.estimator.fit(values, labels != "neutral")
    np.testing.assert_array_equal(found.predict(new) != "neutral", gate.predict(new))


def test_the_classifier_that_the_manual_adds_takes_one_function_and_one_line(monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
    names = dict(vars(standard))
    exec(re.search(r"```python\n(@standardised.*?)```", manual, re.S)[1], names)
    monkeypatch.setattr(standard, "fit_perceptron", names["fit_perceptron"], raising=False)
    monkeypatch.setitem(
        CLASSIFIERS, "perceptron", FitFunction("standard:fit_perceptron", "a perceptron", alpha=1e-4)
    )
    values, truth = np.array([[0.0], [1.0], [8.0], [9.0]]), np.array([0, 0, 1, 1])
    assert scores("perceptron", values, truth, values, alpha=0.01).argmax(axis=1).tolist() == [0, 0, 1, 1]

    monkeypatch.setitem(CLASSIFIERS, "perceptron", FitFunction("standard:fit_perceptron", "a perceptron"))
    with pytest.raises(ValueError, match="perceptron takes no settings, not alpha"):
        ClassifierSettings(name="perceptron", settings={"alpha": 1})
