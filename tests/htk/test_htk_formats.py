"""The parsers of HTK's files: a round trip, or a clear error."""

from dataclasses import replace

import numpy as np
import pytest
import recording
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from recording import FOLDER

from htkwrap.core.errors import InputError
from htkwrap.core.hmms import Models
from htkwrap.htk.macros import read_macros, write_macros
from htkwrap.htk.mlf import Label, read_labels, read_mlf, write_mlf
from htkwrap.htk.parameters import read_parameters, write_parameters

KINDS = st.sampled_from(["USER", "FBANK_D_A", "MFCC_0_D_A_Z", "MFCC_E_D", "PLP_0_D_A_T"])
WORDS = [b"", b"-1", b"0", b"nan", b"1e99", b"9" * 30, b'"', b"\\", b"\n.\n", b"~h", b"<MEAN>", b"<STATE> 0"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("formats") / "file"


@st.composite
def mutated(draw, file):
    data = (FOLDER / file).read_bytes()
    for _ in range(draw(st.integers(1, 3))):
        first, new = draw(st.integers(0, len(data))), draw(st.sampled_from(WORDS) | st.binary(max_size=4))
        data = data[:first] + new + data[first + draw(st.sampled_from([len(new), 1, 13, 100, 10**6])) :]
    return data


def read_or_refused(read, path, data):
    path.write_bytes(data)
    try:
        return read(path)
    except InputError as error:
        assert str(error).startswith(str(path))
        return None


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2)), KINDS, st.integers(1, 10**6))
def test_parameters_round_trip(path, frames, kind, period):
    write_parameters(path, frames, kind, period)
    np.testing.assert_equal(tuple(read_parameters(path)), (frames, kind, period))


@settings(max_examples=200)
@given(mutated("bad/short.fea") | mutated("coding/compressed.fea"))
def test_damaged_parameters(path, data):
    if read := read_or_refused(read_parameters, path, data):
        assert read.frames.ndim == 2
        assert 2 * read.frames.size < len(data)


def test_recorded_checksum_and_compression():
    plain = read_parameters(FOLDER / "coding/mfcc_0_d_a.fea").frames[:, :13]
    checked, compressed = (read_parameters(FOLDER / f"coding/{name}.fea") for name in ("crc", "compressed"))
    assert checked.kind == compressed.kind == "MFCC_0"
    np.testing.assert_array_equal(checked.frames, plain)
    np.testing.assert_allclose(compressed.frames, plain, atol=1e-3)


def test_parameters_are_written_as_htk_writes_them(path):
    for file in ("mfb/u01.fea", "coding/mfcc_0_d_a_z.fea", "coding/mfcc_e_d_a_z.fea", "user/u01.fea"):
        write_parameters(path, *read_parameters(FOLDER / file))
        assert path.read_bytes() == (FOLDER / file).read_bytes()


@given(array_shapes(min_dims=4, max_dims=4, max_side=4), KINDS, st.integers(0, 1000))
def test_macros_round_trip(path, shape, kind, seed):
    random = np.random.default_rng(seed)
    weights = random.random(shape[:3])
    weights[weights < weights.max(axis=2, keepdims=True) / 2] = 0
    alive = (weights > 0)[..., None]
    models = Models(
        ("a", '3: "b"', "Ärger <\\>", "~h")[: shape[0]],
        kind,
        weights / weights.sum(axis=2, keepdims=True),
        np.where(alive, random.normal(0, 100, shape), 0),
        np.where(alive, random.lognormal(0, 5, shape), 1),
        recording.left_to_right(random.uniform(1e-6, 1.2, shape[:2]).clip(max=1)),
        random.random(shape[3]),
    )
    write_macros(path, models)
    np.testing.assert_equal(vars(read_macros(path)), vars(models))


@settings(max_examples=150)
@given(mutated("user/states1/hmm2/models") | mutated("tied/binary/models"))
def test_damaged_macros(path, data):
    if models := read_or_refused(read_macros, path, data):
        models = replace(models, names=tuple(f"m{n}" for n in range(len(models.names))))
        write_macros(path, models)
        np.testing.assert_equal(read_macros(path).arrays(), models.arrays())


def test_binary_and_text_hold_the_same_models():
    binary, text = (read_macros(FOLDER / f"tied/{form}/models") for form in ("binary", "text"))
    assert (binary.names, binary.kind) == (text.names, text.kind)
    for name, values in text.arrays().items():
        np.testing.assert_allclose(binary.arrays()[name], values, rtol=1e-5)


# Every kind of shared part, options inside a model, and states of one Gaussian and of two.
SHARED = """~o <VecSize> 1 <USER>
~u "low" <Mean> 1 -1.0
~v wide <Variance> 1 4.0
~m "both" ~u "low" ~v wide
~s "pair" <NumMixes> 2 <Mixture> 1 0.25 ~m "both" <Mixture> 2 0.75 <Mean> 1 3 ~v "wide"
~t "moves" <TransP> 3 0 1 0  0 0.9 0.1  0 0 0
"""
TWO = """~h a <BeginHMM> <VecSize> 1 <nullD> <USER> <NumStates> 3 <State> 2 ~s "pair" ~t "moves" <EndHMM>
~h "b" <BeginHMM> <NumStates> 3 <State> 2 <Stream> 1 ~u "low" <Variance> 1 2 ~t "moves" <EndHMM>
"""
LONGER = """~h "sil" <BeginHMM> <NumStates> 4 <State> 2 ~s "pair" <State> 3 ~s "pair"
<TransP> 4 0 1 0 0  0 0.5 0.5 0  0 0 0.5 0.5  0 0 0 0 <EndHMM>"""


def test_shared_parts_from_another_file(tmp_path):
    (tmp_path / "macros").write_text(SHARED)
    (tmp_path / "hmmdefs").write_text(TWO + LONGER)
    models = read_macros(tmp_path / "macros", tmp_path / "hmmdefs", only=["a", "b"])
    assert models.weights.tolist() == [[[0.25, 0.75]], [[1, 0]]]
    assert models.means[models.weights > 0].ravel().tolist() == [-1, 3, -1]
    assert models.variances[models.weights > 0].ravel().tolist() == [4, 4, 2]
    np.testing.assert_allclose(models.transitions[:, 1, 2], 0.1)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("0.9 0.1", "1 0", "lead from its entry to its exit"),
        ("0.9 0.1", "0.9 0.3", "not probabilities"),
        ("<Variance> 1 2", "<InvCovar> 1 2", 'in ~h "b", INVCOVAR is a covariance matrix'),
        ("~o", "~o <StreamInfo> 2 1 1", "2 streams"),
        ("<Stream> 1", "<TMix> m 1", "tied mixtures"),
        ('~u "low" <Mean>', '~u "high" <Mean>', '~u "low" is not defined'),
        ("<Mean> 1 3", "<Mean> 2 3 3", "not of size 1"),
        ("<Mean> 1 3", "<Mean> 2 3", "fewer numbers"),
        ("0.25", "0.5", "sum to 1"),
        ("1 4.0", "1 0", "positive variances"),
        ('~h "b"', '~h "a"', "defined twice"),
        ("<USER>", "", "no kind of feature"),
    ],
)
def test_what_our_models_cannot_hold_is_named(path, old, new, reason):
    path.write_text((SHARED + TWO).replace(old, new))
    with pytest.raises(InputError, match=reason):
        read_macros(path)


def test_htks_order_of_qualifiers_is_read(path):
    path.write_text((FOLDER / "proto").read_text().replace("FBANK_D_A", "MFCC_D_A_Z_0"))
    assert read_macros(path).kind == recording.coding("coding/band_8k.cfg").kind


def quoted(text):
    return (
        '"' + "".join(chr(b) if chr(b).isalnum() and b < 128 else f"\\{b:03o}" for b in text.encode()) + '"'
    )


STARTS, ENDS = st.integers(0, 10**12), st.integers(10**12, 10**13)
LABELS = st.text(min_size=1, max_size=50).map(Label) | st.builds(
    Label, st.text(min_size=1, max_size=50), STARTS, ENDS, st.none() | st.floats(-1e9, 1e9)
)


@given(st.dictionaries(st.text("abcÄ 1'", min_size=1), st.lists(LABELS, max_size=4), max_size=3))
def test_mlf_round_trip(path, entries):
    lines = ["#!MLF!#"]
    for name, labels in entries.items():
        rows = [(label.start, label.end, quoted(label.name), label.score) for label in labels]
        fields = (" ".join(str(field) for field in row if field is not None) for row in rows)
        lines += [quoted(f"*/{name}.lab"), *fields, "."]
    path.write_text("\n".join(lines))
    assert read_mlf(path) == entries
    entries = {
        name: [label._replace(score=label.score and -1.5) for label in entries[name]] for name in entries
    }
    write_mlf(path, entries)
    assert read_mlf(path) == entries


@pytest.mark.parametrize(("file", "extension"), [("timed.mlf", "lab"), ("rec/loop.mlf", "rec")])
def test_an_mlf_is_written_as_htk_writes_it(path, file, extension):
    write_mlf(path, read_mlf(str(FOLDER / file)), extension)
    assert path.read_text() == (FOLDER / file).read_text()


@pytest.mark.parametrize(
    ("write", "values", "reason"),
    [
        (write_parameters, [np.zeros(5)], r"not float64 in \(5,\)"),
        (write_parameters, [np.zeros((5, 2)), "MFC"], "no kind of HTK's"),
        (write_parameters, [np.zeros((5, 2)), "USER", 0.01], "units of 100 ns"),
        (write_mlf, [{"a": [Label("b", 0.5, 1.2)]}], "whole units"),
        (write_mlf, [{"a": [(0, 5, "b")]}], "segments_to_labels"),
        (write_mlf, [{"a": ["b" * 300]}], "250 bytes"),
    ],
)
def test_a_refused_write_leaves_the_file(path, write, values, reason):
    path.write_text("mine")
    with pytest.raises(InputError, match=reason):
        write(path, *values)
    assert path.read_text() == "mine"


@settings(max_examples=200)
@given(mutated("bad/short_rec.mlf"))
def test_damaged_mlf(path, data):
    if entries := read_or_refused(read_mlf, path, data):
        assert sum(len(labels) + 2 for labels in entries.values()) < len(data.splitlines())


def test_labels_as_people_write_them(path):
    path.write_text("0 100 3:\r\n100.0\t200  'a b' -1.5 word\r\n\r\nÄrger\r\n", "utf-8")
    assert read_labels(path) == [Label("3:", 0, 100), Label("a b", 100, 200, -1.5), Label("Ärger")]
