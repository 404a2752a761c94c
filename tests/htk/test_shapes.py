"""Skips, ergodic models, tees, shared states, words and PLP, against a recorded run of HTK 3.4.1."""

import re
from dataclasses import replace

import driving
import numpy as np
import pytest
import recording
import soundfile
from recording import FOLDER, TEST, TRAIN, assert_same_models

from htkwrap import HMMSet, HtkwrapError, Plp, htk
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Network
from htkwrap.formats.textgrid import read_textgrid
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.htk.dictionary import read_dictionary
from htkwrap.htk.macros import read_macros, write_macros
from htkwrap.htk.mlf import read_mlf
from htkwrap.runtime.workers import Workers

SHAPES = FOLDER / "shapes"
NAMES = ("nas", "obs", "sil", "sp", "vow")
BUILTIN = BuiltinEngine(Workers())


@pytest.fixture(params=["builtin", *driving.REAL_AND_STAND_IN])
def engine(request, monkeypatch, tmp_path):
    if request.param == "builtin":
        return BUILTIN
    driving.use(request.param, monkeypatch, tmp_path)
    return driving.driver(tmp_path, jobs=2)


def recorded(folder):
    models = recording.models(f"shapes/{folder}")
    return models.take([models.names.index(name) for name in NAMES])


def assert_same_but_for_the_pause(ours, theirs):
    """This speech has no pauses, so the row of the state of `sp` is estimated from counts of about 1e-35."""
    transitions = ours.transitions.copy()
    transitions[NAMES.index("sp"), 1] = theirs.transitions[NAMES.index("sp"), 1]
    assert_same_models(replace(ours, transitions=transitions), theirs)


def test_initialising(engine, tmp_path):
    def joined(folder):
        texts = [(SHAPES / folder / name).read_text() for name in recording.NAMES]
        bodies = [
            re.sub(r"~h\s+\S+", f"~h {name}", text[text.index("~h") :])
            for name, text in zip(recording.NAMES, texts, strict=True)
        ]
        (tmp_path / folder).write_text("".join(bodies))
        return read_macros(FOLDER / "macros", tmp_path / folder)

    frames = driving.frames(TRAIN)
    assert_same_models(
        engine.initialise(joined("protos"), frames, recording.examples(frames)), joined("init")
    )


@pytest.mark.parametrize(("old", "new", "score"), [("hmm0", "hmm1", 0.7812516), ("hmm2", "hmm3", 2.265019)])
def test_baum_welch(engine, old, new, score):
    phones = recording.segments("shapes/phones.mlf", TRAIN, NAMES)
    models, ours = engine.reestimate(recorded(old), driving.frames(TRAIN), phones)
    assert_same_but_for_the_pause(models, recorded(new))
    assert ours == pytest.approx(score, abs=1e-4)
    assert models.state_ties[NAMES.index("sp"), 0] == models.state_ties[NAMES.index("sil"), 1]
    np.testing.assert_array_equal(models.means[NAMES.index("sp"), 0], models.means[NAMES.index("sil"), 1])


def test_splitting(engine):
    assert_same_models(engine.split(recorded("hmm1"), 2), recorded("hmm2"))


def test_adapting_keeps_a_state_shared(engine):
    phones, frames = recording.segments("shapes/phones.mlf", TRAIN, NAMES), driving.frames(TRAIN)
    adapted = engine.adapt(recorded("hmm0"), frames, phones, 10.0)
    assert_same_models(adapted, BUILTIN.adapt(recorded("hmm0"), frames, phones, 10.0))
    np.testing.assert_array_equal(adapted.means[NAMES.index("sp"), 0], adapted.means[NAMES.index("sil"), 1])
    assert (adapted.means != recorded("hmm0").means).any()


def test_decoding(engine):
    """`sp` is always passed over at no cost, so the recorded loop is one of the other models."""
    theirs, models = recording.segments("shapes/loop.mlf", TEST, NAMES), recorded("hmm3").take([0, 1, 2, 4])
    theirs = theirs[theirs.lengths > 0]
    ours = engine.decode(models, driving.frames(TEST), Network.loop(4))
    recording.assert_same_segments(ours, replace(theirs, label=np.minimum(theirs.label, 3)))


def test_aligning_labels_with_tees_among_them(engine):
    phones, frames = recording.segments("shapes/phones.mlf", TRAIN, NAMES), driving.frames(TRAIN)
    ours, theirs = (each.align(recorded("hmm0"), frames, phones) for each in (BUILTIN, engine))
    np.testing.assert_array_equal(theirs.label, phones.label)
    assert (theirs.lengths == 0).any()
    np.testing.assert_allclose(
        *(np.bincount(each.utterance, each.score) for each in (ours, theirs)), atol=0.02
    )


def test_aligning_words(engine):
    dictionary, words = read_dictionary(SHAPES / "words.dict"), read_mlf(FOLDER / "untimed.mlf")
    said = [
        [[list(map(NAMES.index, each)) for each in dictionary[word.name]] for word in words[name]]
        for name in TEST
    ]
    ours, places = engine.align_words(recorded("hmm3"), driving.frames(TEST), said)
    theirs = recording.segments("shapes/aligned.mlf", TEST, NAMES)
    np.testing.assert_array_equal(ours.label, theirs.label)
    # Between two ergodic vowels, one boundary has two places with the same score.
    assert (ours.start != theirs.start).sum() <= 1
    np.testing.assert_allclose(
        *(np.bincount(each.utterance, each.score) for each in (ours, theirs)), atol=0.02
    )
    assert places[ours.utterance == 0][-1] == len(said[0]) - 1


@pytest.mark.parametrize("topology", ["skip", "ergodic"])
def test_our_own_topologies(engine, topology):
    frames, like = driving.frames(TRAIN), recording.models("hmm0")
    prototypes = Models.make_prototypes(like.names, like.kind, 3, like.floor, topology)
    ours, theirs = (
        each.initialise(prototypes, frames, recording.examples(frames)) for each in (BUILTIN, engine)
    )
    assert_same_models(ours, theirs)
    assert (np.tril(ours.transitions, -1) > 0).any() == (topology == "ergodic")


@pytest.mark.parametrize("name", ["plp_0_d_a_z", "plp_e_d", "mfcc_0_d_a_t", "melspec"])
def test_coding(engine, name):
    speech = driving.speech("coding/u01_8k.wav" if name == "plp_e_d" else "wav/u01.wav")
    theirs = htk.read_parameters(SHAPES / f"coding/{name}.fea").frames
    [ours] = engine.code(speech, htk.read_config(SHAPES / f"coding/{name}.cfg"))
    np.testing.assert_allclose(ours, theirs, atol=1e-3, rtol=1e-4)


def test_models_without_the_static_energy_decode(engine):
    features, speech = (
        htk.read_config(SHAPES / "coding/mfcc_0.cfg", "MFCC_0_D_N"),
        driving.speech("wav/u01.wav"),
    )
    [rows] = engine.code(speech, features)
    frames, names = Frames.from_arrays([rows], features.htk_kind), ("a", "b")
    models = Models.make_prototypes(names, frames.kind, 2, np.ones(25))
    models = replace(
        models,
        means=rows[[10, 50, 90, 130]].reshape(2, 2, 1, 25),
        variances=models.variances * rows.var(axis=0),
    )
    recording.assert_same_segments(
        *(each.decode(models, frames, Network.loop(2)) for each in (engine, BUILTIN))
    )


def test_suppressed_energy():
    rows = re.findall(r"^out\| (-?\d.*)", (SHAPES / "transcript.txt").read_text(), re.M)[:4]
    features = htk.read_config(SHAPES / "coding/mfcc_0.cfg", "MFCC_0_D_N_Z")
    ours = features(*soundfile.read(FOLDER / "wav/u01.wav"))
    np.testing.assert_allclose(ours[:4], np.loadtxt(rows), atol=1e-3)


def test_a_gain_moves_plp_as_louder_audio_does():
    samples, features = soundfile.read(FOLDER / "wav/u01.wav")[0], Plp()
    moved = features(samples) - features(samples / 2)
    np.testing.assert_allclose(
        np.median(moved, axis=0), features.compute_gain_shift(20 * np.log10(2)), atol=0.01
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("DELTAWINDOW = 3", "DELTAWINDOW"),
        ("TARGETKIND = LPC", "LPC is not"),
        ("NUMCHANS 26", "a setting"),
        ("NUMCHANS = many", "NUMCHANS must be a number"),
    ],
)
def test_a_config_that_we_would_misread_is_refused(tmp_path, line, cause):
    (tmp_path / "config").write_text(f"TARGETKIND = MFCC_0_D\nTARGETRATE = 100000\n{line}\n")
    with pytest.raises(HtkwrapError, match=cause):
        htk.read_config(tmp_path / "config")


def test_saving_keeps_shapes_and_sharing(tmp_path):
    write_macros(tmp_path / "models", recorded("hmm3"))
    again = read_macros(tmp_path / "models")
    assert_same_models(again, recorded("hmm3"))
    assert again.sizes.tolist() == [2, 4, 3, 1, 3]
    assert again.state_ties[3, 0] == again.state_ties[2, 1]


def test_a_loaded_set_trains_aligns_and_writes_a_textgrid(tmp_path):
    hmms, labels = HMMSet.load(SHAPES / "hmm0/models"), read_mlf(SHAPES / "phones.mlf")
    X, y = list(recording.frames(TRAIN)), [[each.name for each in labels[name]] for name in TRAIN]
    trained = hmms.reestimate(X, y)
    assert hmms.forward(X, y).sum() / sum(map(len, X)) == pytest.approx(0.7812516, abs=1e-4)
    assert trained.forward(X, y).sum() > hmms.forward(X, y).sum()
    np.testing.assert_allclose(trained.posteriors(X[0], y[0]).sum(axis=(1, 2)), 1, atol=1e-3)

    aligned = trained.align(X[0], "Ab, ba!", dictionary={"ab": ["vow obs", "vow nas"], "ba": "obs vow"})
    assert [word for _, _, word in aligned.words] == ["ab", "ba"]
    assert (aligned[0].start, aligned[-1].stop, aligned[-1].word) == (0, len(X[0]), "")
    aligned.save_textgrid(tmp_path / "a.TextGrid")
    assert [each[2] for each in read_textgrid(tmp_path / "a.TextGrid")[0].intervals if each[2]] == [
        "ab",
        "ba",
    ]
    with pytest.raises(HtkwrapError, match="'zz' is not in the dictionary"):
        trained.align(X[0], "zz", dictionary={"ab": "vow"})
