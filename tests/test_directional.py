from dataclasses import replace

import numpy as np
import pytest
from recording import left_to_right
from scipy.stats import norm

from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Segments
from htkwrap.measures.neutral import PRIOR_FRAMES, measure_directions, name_direction_columns

GROUPS = {"vowel": ["a", "i"], "speech": ["a", "i", "s"]}
SEGMENTS = Segments.from_rows([(0, 0, 10, 3), (0, 10, 25, 0), (0, 25, 30, 2), (0, 32, 52, 0), (0, 52, 62, 1)])


@pytest.fixture
def models():
    random = np.random.default_rng(0)
    shape = (4, 3, 2, 2)
    weights = random.dirichlet([1, 1], shape[:2])
    weights[0, 0] = 1, 0  # a dead component
    means, variances = random.normal(20, 2, shape), random.uniform(0.5, 3, shape)
    return Models(
        ("a", "i", "s", "sil"),
        "USER",
        weights,
        means,
        variances,
        left_to_right(np.full((4, 3), 0.4)),
        np.zeros(2),
    )


@pytest.fixture
def frames():
    return np.random.default_rng(1).normal(20, 3, (62, 2)).astype(np.float32)


def named(measure, models, frames, segments=SEGMENTS):
    (values,) = measure_directions(measure, models, GROUPS, Frames.from_arrays([frames], "USER"), segments)
    assert values.dtype == np.float32
    return dict(
        zip([column.name for column in name_direction_columns(measure, models, GROUPS)], values, strict=True)
    )


def brute_force_residual(models, label, frame):
    means, deviations = models.means[label], np.sqrt(models.variances[label])
    joint = models.weights[label] * norm.pdf(frame, means, deviations).prod(axis=-1)
    return (joint[..., None] * (frame - means) / deviations).sum(axis=(0, 1)) / joint.sum()


@pytest.mark.parametrize("block", [7, 4096])
def test_residuals_equal_brute_force(models, frames, block, monkeypatch):
    monkeypatch.setattr("htkwrap.measures.neutral.BLOCK", block)
    values = named("residuals", models, frames)
    for group, classes in GROUPS.items():
        residuals = np.array(
            [
                brute_force_residual(models, label, frame)
                for start, stop, label in zip(SEGMENTS.start, SEGMENTS.stop, SEGMENTS.label, strict=True)
                for frame in frames[start:stop]
                if models.names[label] in classes
            ]
        )
        count = len(residuals) + PRIOR_FRAMES
        for dimension, column in enumerate(residuals.T, 1):
            spread = np.log((column @ column + PRIOR_FRAMES) / count)
            assert values[f"residuals.{group}.mean.{dimension}"] == pytest.approx(
                column.sum() / count, abs=1e-4
            )
            assert values[f"residuals.{group}.spread.{dimension}"] == pytest.approx(spread, abs=1e-4)


def test_residuals_tell_apart_two_departures_of_equal_likelihood():
    models = Models.make_prototypes(["a"], "USER", 3, np.zeros(2))
    models = replace(models, variances=4 * models.variances)
    frames = np.random.default_rng(0).normal([1, -1], 2, (20000, 2)).astype(np.float32)
    values = named("residuals", models, frames, Segments.from_rows([(0, 0, len(frames), 0)]))
    assert values["residuals.vowel.mean.1"] == pytest.approx(0.5, abs=0.03)
    assert values["residuals.vowel.mean.2"] == pytest.approx(-0.5, abs=0.03)
    assert values["residuals.vowel.spread.1"] == pytest.approx(np.log(1 + 0.5**2), abs=0.03)


def test_occupancies_share_out_the_frames_of_grouped_classes(models, frames):
    shares = {name: value**2 for name, value in named("occupancy", models, frames).items()}
    assert shares == pytest.approx({"occupancy.a": 0.7, "occupancy.i": 0.2, "occupancy.s": 0.1})


def test_durations_are_mean_lengths_with_one_imagined_segment(models, frames):
    lengths = {name: np.exp(value) for name, value in named("durations", models, frames).items()}
    assert lengths == pytest.approx({"durations.a": 40 / 3, "durations.i": 7.5, "durations.s": 5})


@pytest.mark.parametrize("rows", [[], [(0, 0, 62, 3)]])
def test_an_utterance_without_speech_counts_as_neutral(models, frames, rows):
    segments = Segments.from_rows(rows)
    assert set(named("residuals", models, frames, segments).values()) == {0}
    assert set(named("occupancy", models, frames, segments).values()) == {0}
    assert list(named("durations", models, frames, segments).values()) == pytest.approx([np.log(5)] * 3)


def test_frames_far_from_every_component_keep_their_direction(models, frames):
    assert 100 < named("residuals", models, frames + 1000)["residuals.vowel.mean.1"] < 2000
