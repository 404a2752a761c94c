"""Our array forms against the scikit-learn estimators that they were read from."""

import numpy as np
import pytest
from sklearn import ensemble, linear_model, svm
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.class_weight import compute_sample_weight

from htkwrap.estimators.estimators import ESTIMATORS
from htkwrap.estimators.fitting import Examples, evidence_weights, fit
from htkwrap.estimators.predictors import log_softmax
from htkwrap.estimators.settings import SETTINGS_OF, Classifier
from htkwrap.measures.table import Column, Table


def problem(classes, weights=None):
    values, truth = make_classification(
        300, 6, n_informative=4, n_classes=classes, weights=weights, flip_y=0, random_state=0
    )
    return values[:200], truth[:200], values[200:]


def examples(values, truth, sounds=None):
    columns = [Column(str(n), "scores", sound) for n, sound in enumerate(sounds or [""] * values.shape[1])]
    speakers = (np.arange(len(truth)) % 5).astype(str)
    return Examples(Table(columns, values), truth, speakers, np.arange(len(truth)), truth.max() + 1)


def test_every_name_in_recipes_has_an_estimator():
    assert ESTIMATORS.keys() == SETTINGS_OF.keys()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "name", ["lda", "logistic", "naive_bayes", "random_forest", "extra_trees", "gradient_boosting"]
)
def test_probabilities(name, classes):
    values, truth, new = problem(classes, [0.2, 0.3][: classes - 1])
    equal, trees = np.full(classes, 1 / classes), {"n_estimators": 8}
    theirs = {
        "lda": LinearDiscriminantAnalysis(priors=equal),
        "logistic": linear_model.LogisticRegression(class_weight="balanced"),
        "naive_bayes": GaussianNB(priors=equal),
        "random_forest": ensemble.RandomForestClassifier(class_weight="balanced", random_state=0, **trees),
        "extra_trees": ensemble.ExtraTreesClassifier(class_weight="balanced", random_state=0, **trees),
        "gradient_boosting": ensemble.GradientBoostingClassifier(init="zero", random_state=0, **trees),
    }[name]
    theirs.fit(values, truth, *[compute_sample_weight("balanced", truth)] * (name == "gradient_boosting"))
    ours = ESTIMATORS[name](values, truth, 0, **(trees if "n_estimators" in SETTINGS_OF[name] else {}))
    np.testing.assert_allclose(np.exp(log_softmax(ours.scores(new))), theirs.predict_proba(new), atol=4e-3)


@pytest.mark.parametrize("name", ["ridge", "linear_svm", "svm"])
@pytest.mark.parametrize("gram", [0, 5000])
def test_margins(name, gram, monkeypatch):
    monkeypatch.setattr("htkwrap.estimators.estimators.MAX_GRAM", gram)
    values, truth, new = problem(3, [0.2, 0.3])
    weights = compute_sample_weight("balanced", truth)
    if name == "ridge":
        theirs = linear_model.RidgeClassifier().fit(values, truth, weights).decision_function(new)
    else:
        machine = svm.SVC(kernel="linear" if name == "linear_svm" else "rbf", gamma="auto")
        theirs = np.transpose(
            [machine.fit(values, truth == n, weights).decision_function(new) for n in range(3)]
        )
    np.testing.assert_allclose(ESTIMATORS[name](values, truth, 0).scores(new), theirs, atol=0.02)


def test_neighbours():
    values, _, new = problem(2)
    truth = (values[:, 0] > np.median(values[:, 0])).astype(int)
    ours = ESTIMATORS["knn"](values, truth, 0).scores(new).argmax(axis=1)
    np.testing.assert_array_equal(ours, KNeighborsClassifier().fit(values, truth).predict(new))


def test_equation_3_multiplies_over_the_classes_found():
    values, truth, new = problem(3)
    values[truth == 2, 4:] = np.nan  # one emotion never shows C, so C is left out
    values[::7, :2] = new[::3, :2] = np.nan
    new[0] = np.nan
    expected = np.ones((len(new), 3))
    for columns in (slice(0, 2), slice(2, 4)):
        known, found = ~np.isnan(values[:, columns.start]), ~np.isnan(new[:, columns.start])
        lda = LinearDiscriminantAnalysis(priors=np.full(3, 1 / 3)).fit(values[known, columns], truth[known])
        expected[found] *= lda.predict_proba(new[found, columns])
    scores = fit(Classifier(), examples(values, truth, "AABBCC"), 0).scores(new)
    np.testing.assert_allclose(np.exp(scores), expected, atol=1e-9)
    assert scores[0].argmax() == 0


def test_learned_weights_silence_a_class_that_only_overfits():
    random, truth = np.random.default_rng(0), np.arange(120) % 2
    values = np.c_[truth + 0.6 * random.normal(size=120), random.normal(size=(120, 40))]
    useful, noise = fit(Classifier(combine="weighted"), examples(values, truth, "A" + "B" * 40), 0).weights
    assert useful > 0.6
    assert noise < 0.2


def test_the_first_stage_alone_decides_on_neutral():
    values, truth, new = problem(3)
    staged = fit(Classifier(stages=2), examples(values, truth), 0).scores(new).argmax(axis=1)
    gate = LinearDiscriminantAnalysis(priors=[0.5, 0.5]).fit(values, truth > 0)
    which = LinearDiscriminantAnalysis(priors=[0.5, 0.5]).fit(values[truth > 0], truth[truth > 0])
    np.testing.assert_array_equal(staged, np.where(gate.predict(new), which.predict(new), 0))


def test_a_grid_takes_what_generalises():
    values = np.random.default_rng(0).normal(size=(200, 2))
    truth = (np.hypot(*values.T) > 1.2).astype(int)
    fitted = fit(
        Classifier(name="svm", grid={"gamma": ["10000", "1", "0.00001"]}), examples(values, truth), 0
    )
    assert fitted.parts[0].inner.gamma == 1


def test_calibration_recovers_a_known_temperature_and_changes_no_decision():
    random = np.random.default_rng(0)
    logits = random.normal(size=(5000, 3))
    assert evidence_weights(
        10 * logits[..., None], (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    ) == pytest.approx([0.1], rel=0.1)
    values, truth, new = problem(3)
    plain, calibrated = (
        fit(Classifier(), examples(values, truth), 0, flag).scores(new) for flag in (False, True)
    )
    np.testing.assert_array_equal(plain.argmax(axis=1), calibrated.argmax(axis=1))
