"""The built-in engine against what HTK 3.4.1 wrote."""

from dataclasses import replace

import numpy as np
import pytest
import recording as htk
import soundfile
from recording import FOLDER, NAMES, TEST, TRAIN, assert_same_models, assert_same_segments

from htkwrap.core.hmms import Models, Segments
from htkwrap.hmm.builtin.coding import Coder
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.htk.macros import read_macros
from htkwrap.htk.parameters import read_parameters
from htkwrap.runtime.workers import Workers

engine = BuiltinEngine(Workers(2))
CODINGS = [
    *[
        (f"coding/{name}.cfg", "wav/u01.wav", f"coding/{name}.fea")
        for name in ["mfcc_0_d_a_z", "mfcc_0_d_a", "mfcc_e_d_a_z", "mfcc_e_raw", "power_zmean", "crc"]
    ],
    ("coding/mfb_8k.cfg", "coding/u01_8k.wav", "coding/mfb_8k.fea"),
    ("coding/band_8k.cfg", "coding/u01_8k.wav", "coding/band_8k.fea"),
    ("coding/mfb_44k.cfg", "coding/u01_44k.wav", "coding/mfb_44k.fea"),
    ("mfb.cfg", "bad/zeros.wav", "bad/zeros.fea"),
    ("bad/zeros_e.cfg", "bad/zeros.wav", "bad/zeros_e.fea"),
    *[("mfb.cfg", f"wav/{name}.wav", f"mfb/{name}.fea") for name in TRAIN + TEST],
]


@pytest.mark.parametrize(("config", "wave", "features"), CODINGS)
def test_coding(config, wave, features):
    samples, rate = soundfile.read(FOLDER / wave, dtype="int16")
    ours = Coder(htk.coding(config), rate)(samples)
    np.testing.assert_allclose(ours, read_parameters(FOLDER / features).frames, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("folder", "result"), [("mfb", "hmm0"), ("user", "user/states1/hmm0"), ("user", "user/states5/hmm0")]
)
def test_initialise(folder, result):
    frames, theirs = htk.frames(TRAIN, folder), htk.models(result)
    prototypes = Models.make_prototypes(NAMES, frames.kind, theirs.states, theirs.floor)
    assert_same_models(engine.initialise(prototypes, frames, htk.examples(frames)), theirs)


def test_initialise_from_whole_files():
    frames = htk.frames(TRAIN)
    whole = Segments.from_rows([(index, 0, length, 0) for index, length in enumerate(frames.lengths)])
    prototypes = Models.make_prototypes(["whole"], frames.kind, 3, htk.models("hmm0").floor)
    assert_same_models(engine.initialise(prototypes, frames, whole), read_macros(FOLDER / "init_whole/whole"))


@pytest.mark.parametrize(
    ("folder", "before", "after", "likelihood"),
    [
        ("mfb", "hmm0", "hmm1", 8.038130e-02),
        ("mfb", "hmm2", "hmm3", 1.230230),
        ("mfb", "hmm4", "hmm5", 3.770201),
        ("user", "user/states1/hmm1", "user/states1/hmm2", -2.183711),
        ("user", "user/states5/hmm1", "user/states5/hmm2", -1.408966),
    ],
)
def test_reestimate(folder, before, after, likelihood):
    ours, score = engine.reestimate(
        htk.models(before), htk.frames(TRAIN, folder), htk.segments("untimed.mlf", TRAIN)
    )
    assert_same_models(ours, htk.models(after))
    assert score == pytest.approx(likelihood, abs=1e-3)


@pytest.mark.parametrize(("before", "after"), [("hmm1", "hmm2"), ("hmm3", "hmm4"), ("hmm5", "split7")])
def test_split(before, after):
    theirs = htk.models(after)
    assert_same_models(engine.split(htk.models(before), theirs.components), theirs)


def test_adapt():
    ours = engine.adapt(htk.models("hmm5"), htk.frames(TEST), htk.segments("untimed.mlf", TEST), 10.0)
    assert_same_models(ours, htk.models("map"))


@pytest.mark.parametrize(
    ("result", "lattice", "weight", "penalty"),
    [
        ("loop_normalised", "loop", 1, 0),
        ("penalty_normalised", "loop", 1, -60),
        ("bigram_normalised", "bigram", 8, -20),
    ],
)
def test_decode(result, lattice, weight, penalty):
    network = htk.network(f"{lattice}.slf", weight, penalty)
    theirs = htk.segments(f"rec/{result}.mlf", TEST)
    previous = np.where(theirs.start == 0, 0, np.roll(theirs.label, 1) + 1)
    acoustic = theirs.score * theirs.lengths - network.costs()[previous, theirs.label]
    assert_same_segments(
        engine.decode(htk.models("hmm5"), htk.frames(TEST), network), replace(theirs, score=acoustic)
    )


@pytest.mark.parametrize("folder", ["user/states1", "user/states5"])
def test_decode_other_shapes(folder):
    theirs = htk.segments(f"{folder}/rec.mlf", TRAIN)
    ours = engine.decode(htk.models(f"{folder}/hmm2"), htk.frames(TRAIN, "user"), htk.network("loop.slf"))
    assert_same_segments(ours, replace(theirs, score=theirs.score * theirs.lengths))


def test_align():
    theirs = htk.segments("rec/aligned_normalised.mlf", TEST)
    ours = engine.align(htk.models("hmm5"), htk.frames(TEST), htk.segments("untimed.mlf", TEST))
    assert_same_segments(ours, replace(theirs, score=theirs.score * theirs.lengths))
