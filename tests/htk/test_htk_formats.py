"""The parsers of HTK's files: a round trip, or a clear error."""

from dataclasses import replace

import numpy as np
import pytest
import recording
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from recording import FOLDER

from htkwrap.errors import InputError
from htkwrap.formats.macros import read_macros, write_macros
from htkwrap.formats.mlf import Label, read_labels, read_mlf
from htkwrap.formats.parameters import Parameters, read_parameters, write_parameters
from htkwrap.models import Models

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
    write_parameters(path, Parameters(frames, kind, period))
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
        write_parameters(path, read_parameters(FOLDER / file))
        assert path.read_bytes() == (FOLDER / file).read_bytes()


@given(array_shapes(min_dims=4, max_dims=4, max_side=4), KINDS, st.integers(0, 1000))
def test_macros_round_trip(path, shape, kind, seed):
    random = np.random.default_rng(seed)
    weights = random.random(shape[:3])
    weights[weights < weights.max(axis=2, keepdims=True) / 2] = 0
    alive = (weights > 0)[..., None]
    models = Models(
        tuple("abcd"[: shape[0]]),
        kind,
        weights / weights.sum(axis=2, keepdims=True),
        np.where(alive, random.normal(0, 100, shape), 0),
        np.where(alive, random.lognormal(0, 5, shape), 1),
        random.uniform(1e-6, 1.2, shape[:2]).clip(max=1),
        random.random(shape[3]),
    )
    write_macros(path, models)
    np.testing.assert_equal(vars(read_macros(path)), vars(models))


@settings(max_examples=300)
@given(mutated("user/states1/hmm2/models"))
def test_damaged_macros(path, data):
    if models := read_or_refused(read_macros, path, data):
        models = replace(models, names=tuple("abcd"[: len(models.names)]))
        write_macros(path, models)
        np.testing.assert_equal(read_macros(path).arrays(), models.arrays())


def test_a_binary_macro_file():
    with pytest.raises(InputError, match="without -B"):
        read_macros(FOLDER / "binary/head")


def test_a_model_that_skips_states(path):
    path.write_text((FOLDER / "proto").read_text().replace("0.0 0.6 0.4 0.0 0.0", "0.0 0.6 0.2 0.2 0.0"))
    with pytest.raises(InputError, match="only stay or move to the next"):
        read_macros(path)


def test_htks_order_of_qualifiers_is_read(path):
    path.write_text((FOLDER / "proto").read_text().replace("FBANK_D_A", "MFCC_D_A_Z_0"))
    assert read_macros(path).kind == recording.coding("coding/band_8k.cfg").kind


def quoted(text):
    return (
        '"' + "".join(chr(b) if chr(b).isalnum() and b < 128 else f"\\{b:03o}" for b in text.encode()) + '"'
    )


TIMES = st.integers(0, 10**12)
LABELS = st.text(min_size=1).map(Label) | st.builds(
    Label, st.text(min_size=1), TIMES, TIMES, st.none() | st.floats(-1e9, 1e9)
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


@settings(max_examples=200)
@given(mutated("bad/short_rec.mlf"))
def test_damaged_mlf(path, data):
    if entries := read_or_refused(read_mlf, path, data):
        assert sum(len(labels) + 2 for labels in entries.values()) < len(data.splitlines())


def test_labels_as_people_write_them(path):
    path.write_text("0 100 3:\r\n100.0\t200  'a b' -1.5 word\r\n\r\nÄrger\r\n", "utf-8")
    assert read_labels(path) == [Label("3:", 0, 100), Label("a b", 100, 200, -1.5), Label("Ärger")]
