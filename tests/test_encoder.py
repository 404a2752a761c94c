"""Pretrained encoders, against Transformers' own forward pass, which runs in a process of its own."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import htkwrap
from htkwrap.errors import InputError
from htkwrap.features.encoder import Encoder
from htkwrap.features.encoders import checkpoint, process
from htkwrap.features.encoders.chunks import GRID, Chunk, chunks
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import using
from htkwrap.runtime.workers import Workers
from htkwrap.stored import FORMS

TINY, BASE = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
needs_extra = pytest.mark.skipif(
    not all(map(checkpoint.find_spec, checkpoint.EXTRA)), reason="needs the extra `encoder`"
)

# Whisper's class takes any length once its table of positions is cut to it. WavLM has random weights.
TRANSFORMERS = f"""
import sys, numpy as np, torch, transformers as t
torch.set_num_threads(1), torch.manual_seed(0), torch.set_grad_enabled(False)
folder, samples = sys.argv[1], np.load(sys.argv[1] + "/samples.npy")

def save(name, model, inputs, layers):
    states = model.eval()(inputs, output_hidden_states=True).hidden_states
    normalised = [torch.layer_norm(states[layer][0], states[layer].shape[2:]) for layer in layers]
    np.save(f"{{folder}}/{{name}}.npy", torch.stack(normalised).mean(0).numpy())

keys = dict(sampling_rate=16000, return_tensors="pt")
mel = t.WhisperFeatureExtractor()(samples, padding="longest", **keys).input_features
whisper = t.WhisperModel.from_pretrained("{TINY}").encoder
whisper.config.max_source_positions = frames = mel.shape[2] // 2
whisper.embed_positions = torch.nn.Embedding.from_pretrained(whisper.embed_positions.weight[:frames])
save("whisper", whisper, mel, [1, 2, 3])

values = t.Wav2Vec2FeatureExtractor()(samples, **keys).input_values
save("wav2vec2", t.Wav2Vec2Model.from_pretrained("{BASE}"), values, [1, 2])

wavlm = t.WavLMModel(t.WavLMConfig(
    hidden_size=32, num_hidden_layers=3, num_attention_heads=2, intermediate_size=32, conv_dim=[8] * 7,
    do_stable_layer_norm=True, feat_extract_norm="layer",
))
torch.nn.init.normal_(wavlm.encoder.layer_norm.weight)
wavlm.save_pretrained(folder), t.Wav2Vec2FeatureExtractor().save_pretrained(folder)
save("wavlm", wavlm, values, [1, 2])
"""


def sound(seconds, seed=0, rate=16000):
    """A synthetic buzz that glides and swells, in a little noise."""
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * rng.uniform(100, 200) * (time + 0.1 * time**2)
    buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 12))
    return (4000 * buzz * np.sin(7 * time) ** 2 + rng.normal(0, 50, len(time))).astype(np.int16)


def frames_of(encoder, utterances):
    return [block for block, _ in encoder.blocks(utterances, 16000)]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transformers")
    np.save(folder / "samples.npy", Chunk(sound(1), 16000, slice(0, 1), True).prepared())
    subprocess.run([sys.executable, "-c", TRANSFORMERS, folder], check=True)
    return folder


@pytest.fixture
def copy(tmp_path):
    """whisper-tiny as a folder of the user's."""
    original = Encoder(model=TINY).checkpoint
    (tmp_path / "config.json").write_text(json.dumps(original.config))
    (tmp_path / "model.safetensors").symlink_to(original.weights)
    return tmp_path


@needs_extra
def test_frames_are_those_of_transformers(reference):
    for name, keys in {
        "whisper": {"model": TINY},
        "wav2vec2": {"model": BASE, "layers": [1, 2]},
        "wavlm": {"model": str(reference)},
    }.items():
        expected = np.load(reference / f"{name}.npy")[:49]
        np.testing.assert_allclose(Encoder(precision="float32", **keys)(sound(1)), expected, 2e-3, 2e-3)
        assert np.std(Encoder(**keys)(sound(1)) - expected) < 0.03


@needs_extra
def test_neighbours_and_cores_change_nothing(tmp_path):
    utterances = [sound(seconds, seed) for seed, seconds in enumerate([0.025, 3.1, 0.7, 2.5])]
    with using(cache=Cache(tmp_path / "together"), workers=Workers(2)):
        together = frames_of(Encoder(model=TINY), utterances)
    with using(cache=Cache(tmp_path / "alone"), workers=Workers(1)):
        for samples, frames in zip(utterances, together, strict=True):
            np.testing.assert_array_equal(Encoder(model=TINY)(samples), frames)
    assert "torch" not in sys.modules


@needs_extra
def test_level_rate_and_silence():
    encoder = Encoder(model=TINY, chunk=1)
    assert np.std(encoder(sound(1)) - encoder(sound(1) // 4)) < 0.05
    for rate in (8000, 11025, 44100):
        samples = sound(2.3, rate=rate)
        assert encoder(samples, rate).shape == (encoder.grid(rate).count(len(samples)), 384)
    means = next(encoder.layer_means([sound(0.985)], 16000))
    np.testing.assert_allclose(means.mean(axis=0), encoder(sound(0.985)).mean(axis=0), atol=1e-3)
    assert np.isfinite(encoder(np.zeros(4000))).all()


@needs_extra
def test_frames_are_computed_once_for_any_selection(copy, monkeypatch):
    first = frames_of(Encoder(model=TINY), [sound(0.5, 1), sound(0.5, 2)])
    monkeypatch.setattr(process, "encode", None)
    np.testing.assert_array_equal(Encoder(model=str(copy))(sound(0.5, 2)), first[1])


@needs_extra
def test_a_saved_encoder_names_its_weights_and_refuses_others(copy):
    saved = {key: getattr(Encoder(model=TINY), name) for key, name in FORMS["encoder"].attributes.items()}
    assert (saved["model"], len(saved["revision"]), saved["layers"]) == (TINY, 40, [1, 2, 3])
    assert Encoder(**saved).fingerprint == Encoder(model=TINY).fingerprint
    (copy / "model.safetensors").unlink()
    (copy / "model.safetensors").write_bytes(b"other")
    with pytest.raises(InputError, match="not the weights that were recorded"):
        Encoder(**saved | {"model": str(copy)})(sound(0.1))
    with pytest.raises(InputError, match="damaged"):
        Encoder(model=str(copy))(sound(0.1))


@needs_extra
def test_unusable_models_are_refused_by_name(copy):
    with pytest.raises(InputError, match="has 4 layers, so no layer 5"):
        Encoder(model=TINY, layers=[5])(sound(0.1))
    with pytest.raises(InputError, match="neither a folder nor a name"):
        Encoder(model=str(copy / "absent"))(sound(0.1))
    with pytest.raises(InputError, match="not a commit"):
        Encoder(model=TINY, revision="../other")(sound(0.1))
    (copy / "model.safetensors").rename(copy / "pytorch_model.bin")
    with pytest.raises(InputError, match="other formats can run code"):
        Encoder(model=str(copy))(sound(0.1))
    for config, message in [('{"model_type": "custom"}', "model_type is custom"), ("[1", "not readable")]:
        (copy / "config.json").write_text(config)
        with pytest.raises(InputError, match=message):
            Encoder(model=str(copy))(sound(0.1))


@needs_extra
def test_the_recipe_takes_another_corpus_and_its_model_predicts(shared, tmp_path):
    files = sorted((shared / "corpora/emodb/wav").glob("*a01[NW]?.wav"))
    rows = [f"{path},{path.name[:2]},{'neutral' if path.name[5] == 'N' else 'anger'}" for path in files]
    (tmp_path / "labels.csv").write_text("\n".join(["path,speaker,emotion", *rows]))
    corpus = {"format": "csv", "path": str(tmp_path / "labels.csv")}
    settings = {"corpus": corpus, "features.encoder.model": TINY}
    results = htkwrap.run("encoder_ravdess", out=tmp_path / "run", jobs=1, settings=settings)
    assert results.query("metric == 'uar'").value.min() > 80
    unseen = [shared / "corpora/emodb/wav" / name for name in ("03a02Nc.wav", "03a02Wb.wav")]
    assert list(htkwrap.predict(tmp_path / "run", unseen, jobs=1).predicted) == ["neutral", "anger"]


def test_without_the_extra_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(checkpoint, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"\[encoder\]"):
        _ = Encoder().width


@given(st.integers(400, 2_000_000), st.floats(1, 30))
def test_chunks_keep_every_frame_once(length, seconds):
    pieces = list(chunks(np.arange(length), GRID, seconds))
    starts = np.concatenate([chunk.samples[:: GRID.hop][chunk.kept] for chunk in pieces])
    np.testing.assert_array_equal(starts, np.arange(GRID.count(length)) * GRID.hop)
    assert max(GRID.count(len(chunk.samples)) for chunk in pieces) < seconds * 50
    assert [chunk.last for chunk in pieces] == [False] * (len(pieces) - 1) + [True]
