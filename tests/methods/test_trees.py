"""Stored trees give scikit-learn's own numbers, and edited ones are refused."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor

from htkwrap.classifiers.predictors import Trees

# Two trees: one asks whether measure 1 is over 0.5, and the other is a single leaf.
SMALL = Trees(
    roots=np.array([0, 3]),
    measure=np.array([1, 0, 0, 0]),
    threshold=np.array([0.5, -2, -2, -2]),
    children=np.array([[1, 2], [1, 1], [2, 2], [3, 3]]),
    leaves=np.array([[0.0], [1], [2], [10]]),
    voting=False,
)


@pytest.mark.parametrize("rows", [1, 16, 333])
def test_values_at_and_beside_the_thresholds_reach_scikit_learns_leaves(rows):
    random = np.random.default_rng(rows)
    values, truth = random.normal(size=(200, 4)), random.normal(size=(200, 3))
    forest = RandomForestRegressor(10, random_state=0).fit(values, truth)
    trees = [each.tree_ for each in forest.estimators_]
    ours = Trees.from_trees(trees, [tree.value[:, :, 0] for tree in trees], voting=False)
    asking = ours.children[:, 0] != np.arange(len(ours.children))
    new = np.transpose([random.choice(ours.threshold[asking & (ours.measure == n)], rows) for n in range(4)])
    new += random.choice([-1e-7, -1e-12, 0, 1e-12, 1e-7], new.shape)
    np.testing.assert_array_equal(
        ours.compute_scores(new), sum(each.predict(new) for each in forest.estimators_)
    )


def test_what_is_no_finite_number_takes_a_branch_too():
    values = np.c_[np.zeros(5), [0.5, 0.6, -np.inf, np.inf, np.nan]]
    assert SMALL.compute_scores(values)[:, 0].tolist() == [11, 12, 11, 12, 12]


def test_the_order_of_an_array_in_memory_does_not_matter():
    turned = replace(SMALL, children=np.asfortranarray(SMALL.children))
    assert turned.compute_scores(np.asfortranarray([[9, 0], [0, 9], [9, 0.0]]))[:, 0].tolist() == [11, 12, 11]


@pytest.mark.parametrize(
    ("name", "edited"),
    [
        ("children", [[1, 2], [0, 0], [2, 2], [3, 3]]),  # a loop
        ("children", [[1, 3], [1, 1], [2, 2], [3, 3]]),  # into the next tree
        ("children", [[1, 2], [1, 1], [2, 2], [3, 4]]),
        ("children", [[1, -1], [1, 1], [2, 2], [3, 3]]),
        ("children", [[1, 1.5], [1, 1], [2, 2], [3, 3]]),
        ("children", [1, 1, 2, 3]),
        ("roots", [0, 4]),
        ("roots", [0, 0]),
        ("roots", [-1, 3]),
        ("roots", np.zeros(0, int)),
        ("measure", [2, 0, 0, 0]),
        ("measure", [-1, 0, 0, 0]),
        ("threshold", [0.5]),
        ("leaves", [[0.0], [1]]),
        ("leaves", [0.0, 1, 2, 10]),
    ],
)
def test_edited_arrays_are_refused(name, edited):
    with pytest.raises(ValueError, match="tree"):
        replace(SMALL, **{name: np.array(edited)}).compute_scores(np.ones((1, 2)))


@given(
    st.sampled_from(["roots", "measure", "children"]), st.integers(0, 7), st.integers(-5, 5) | st.just(2**62)
)
def test_any_edit_is_refused_or_ends_in_a_node_of_each_tree(name, place, number):
    edited = getattr(SMALL, name).copy()
    edited.flat[place % edited.size] = number
    with suppress(ValueError):
        trees = replace(SMALL, leaves=np.eye(4), **{name: edited})
        reached = trees.compute_scores(np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]]))
        assert (np.add.reduceat(reached, trees.roots, axis=1) == 1).all()
