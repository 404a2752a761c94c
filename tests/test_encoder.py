"""Pretrained encoders, against Transformers' own forward pass, which runs in a process of its own."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import recording
import soxr
from hypothesis import given
from hypothesis import strategies as st

import htkwrap
from htkwrap.core.errors import InputError
from htkwrap.core.stored import FORMS
from htkwrap.core.timing import Grid
from htkwrap.features.encoder import Encoder
from htkwrap.features.encoders import checkpoint, process
from htkwrap.features.encoders.checkpoint import Chunk, cut_chunks
from htkwrap.recipes.loading import list_shipped_recipes, load_recipe
from htkwrap.runs.study import list_extras
from htkwrap.runtime.cache import Cache, compute_digest
from htkwrap.runtime.context import use_scratch_cache, using
from htkwrap.runtime.progress import Progress
from htkwrap.runtime.workers import Workers

GRID = Grid(16000, 0.025, 0.020)  # of most encoders

TINY, BASE = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
needs_extra = pytest.mark.skipif(
    not all(map(checkpoint.find_spec, checkpoint.EXTRA)), reason="needs the extra `encoder`"
)

# The rate, window and hop of each model in tiny_encoders.py, in samples.
GRIDS = {
    "whisper": (16000, 400, 320),
    "wav2vec2": (16000, 400, 320),
    "wavlm": (16000, 400, 320),
    "wav2vec2_10_ms": (16000, 400, 160),
    "hubert_8_khz": (8000, 240, 160),
    "whisper_odd": (24000, 1024, 480),
    "whisper_alone": (8000, 200, 160),
}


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
    for name, (rate, window, hop) in GRIDS.items():
        chunk = Chunk(sound(1, rate=rate), rate, slice(0, 1), True)
        np.save(folder / f"{name}.in.npy", chunk.prepare(Grid(rate, window / rate, hop / rate)))
    subprocess.run([sys.executable, Path(__file__).with_name("tiny_encoders.py"), folder], check=True)
    return folder


@pytest.fixture
def copy(tmp_path):
    """whisper-tiny as a folder of the user's."""
    original = Encoder(model=TINY).checkpoint
    (tmp_path / "config.json").write_text(json.dumps(original.config))
    (tmp_path / "model.safetensors").symlink_to(*original.weights)
    return tmp_path


@needs_extra
@pytest.mark.parametrize("name", GRIDS)
def test_frames_are_those_of_transformers(reference, name):
    rate, window, hop = GRIDS[name]
    keys = {"model": {"whisper": TINY, "wav2vec2": BASE}.get(name, str(reference / name)), "layers": [1, 2]}
    samples, grid = sound(1, rate=rate), Encoder(**keys).grid(rate)
    assert (grid.window, grid.hop) == (window, hop)
    expected = np.load(reference / f"{name}.npy")
    if "whisper" in name:  # which pads, and so has frames whose windows reach beyond the audio
        expected = expected[: 1 + (rate - window) // hop]
    np.testing.assert_allclose(Encoder(precision="float32", **keys)(samples, rate), expected, 2e-3, 2e-3)
    for precision, limit in (("auto", 0.03), ("int8", 0.1)):
        assert np.std(Encoder(precision=precision, **keys)(samples, rate) - expected) < limit


@needs_extra
@pytest.mark.parametrize("name", list(GRIDS)[2:])
def test_every_design_covers_audio_of_any_rate_and_length(reference, name):
    """The tiny Whispers have positions for one second only."""
    encoder = Encoder(model=str(reference / name), chunk=2)
    for rate in (8000, 11025, 16000, 44100):
        grid = encoder.grid(rate)
        assert grid.period == pytest.approx(GRIDS[name][2] / GRIDS[name][0], abs=1 / rate)
        for length in (grid.window, rate, rate + grid.hop - 1, 5 * rate // 2):
            frames = encoder(sound(length / rate, rate=rate), rate)
            assert frames.shape == (grid.count_frames(length), encoder.width)
            assert np.isfinite(frames).all()


@needs_extra
def test_audio_is_brought_to_the_models_own_rate(reference):
    encoder, samples = Encoder(model=str(reference / "hubert_8_khz")), sound(1, rate=8000)
    faster = soxr.resample(samples, 8000, 16000)
    assert np.std(encoder(faster, 16000) - encoder(samples, 8000)) < 0.1


@needs_extra
@pytest.mark.parametrize(("case", "width"), [("processor_config", 32), ("short_positions", 64)])
def test_folders_from_save_pretrained(shared, case, width):
    assert Encoder(model=str(shared / f"cases/encoder_{case}/model"))(sound(3)).shape == (149, width)


@needs_extra
def test_the_cache_key_follows_the_audios_settings(copy):
    keys = []
    for settings in [
        {},
        {"sampling_rate": 16000},
        {"sampling_rate": 8000},
        {"n_fft": 512},
        {"hop_length": 80},
    ]:
        (copy / "preprocessor_config.json").write_text(json.dumps(settings))
        keys.append(compute_digest(Encoder(model=str(copy)).fingerprint))
    assert keys[0] == keys[1]
    assert len(set(keys)) == 4


@needs_extra
@pytest.mark.parametrize(
    ("name", "file", "change", "message"),
    [
        ("whisper_odd", "config.json", {"activation_function": "mish"}, "activation_function: .*'gelu'"),
        ("whisper_odd", "config.json", {"encoder_attention_heads": 5}, "among 5 heads"),
        ("whisper_odd", "config.json", {"d_model": "wide"}, "d_model: "),
        ("whisper_odd", "config.json", {"quantization_config": {"bits": 4}}, "quantised"),
        ("whisper_odd", "preprocessor_config.json", {"feature_size": 80}, "but num_mel_bins 24"),
        ("whisper_odd", "adapter_config.json", {}, "merge_and_unload"),
        ("whisper_odd", checkpoint.SHARDS, {"weight_map": {"a": "../b.safetensors"}}, "beside it"),
        ("whisper_odd", checkpoint.SHARDS, {"weight_map": {"a": "b.safetensors"}}, "has no b.safetensors"),
        ("wavlm", "config.json", {"conv_stride": [20, 16]}, "differ in length"),
        ("wavlm", "config.json", {"conv_stride": [1] * 7}, "the least is a millisecond"),
        ("wavlm", "preprocessor_config.json", {"sampling_rate": 0}, "sampling_rate: "),
        ("wavlm", "preprocessor_config.json", {"feature_size": 80}, "feature_size: "),
        ("wavlm", "preprocessor_config.json", None, "AutoFeatureExtractor"),
    ],
)
def test_what_cannot_be_computed_is_refused(reference, tmp_path, name, file, change, message):
    path = shutil.copytree(reference / name, tmp_path / name) / file
    if change is None:
        path.unlink()
    else:
        path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | change))
    with pytest.raises(InputError, match=message):
        Encoder(model=str(path.parent))(sound(0.1))


@needs_extra
def test_a_saved_model_finds_its_encoder_after_both_have_moved(reference, tmp_path):
    project, audio = tmp_path / "project", [recording.FOLDER / "wav/u13.wav"]
    encoder = shutil.copytree(reference / "whisper_odd", project / "encoders/mine")
    settings = {"corpus": load_recipe("demo").recipe.corpus.model_dump(exclude_unset=True)}
    settings |= {
        "features.encoder.model": str(encoder),
        "protocols": {"two": {"split": "speaker", "folds": 2}},
    }
    htkwrap.run("encoder_emodb", out=project / "runs/first", jobs=1, settings=settings)
    expected = htkwrap.predict(project / "runs/first", audio, jobs=1)

    run = project.rename(tmp_path / "renamed") / "runs/first"
    shutil.copytree(reference / "whisper_alone", run / "encoders/mine")  # nearer, but with other weights
    pd.testing.assert_frame_equal(htkwrap.predict(run, audio, jobs=1), expected)

    elsewhere = (tmp_path / "renamed/encoders").rename(tmp_path / "elsewhere") / "mine"
    with pytest.raises(InputError, match=re.escape(f"Put the encoder's folder at {run.resolve() / 'mine'},")):
        htkwrap.predict(run, audio, jobs=1)
    elsewhere.rename(run / "mine")
    pd.testing.assert_frame_equal(htkwrap.predict(run, audio, jobs=1), expected)


@pytest.mark.parametrize("recorded", ["/home/ann/old/models/mine", r"D:\old\models\mine", "models/mine"])
def test_a_folder_is_found_from_any_systems_path(tmp_path, recorded):
    (folder := tmp_path / "models/mine").mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_bytes(b"weights")
    encoder = Encoder(model=recorded, sha256=hashlib.sha256(b"weights").hexdigest())
    assert encoder.found_from(tmp_path / "runs/first/model").model == str(folder)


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
def test_a_device_that_is_not_there_is_named(tmp_path):
    with using(cache=Cache(tmp_path)):
        assert len(Encoder(model=TINY, device="CPU")(sound(1))) == 49
        with pytest.raises(InputError, match="cannot use cuda:99"):
            Encoder(model=TINY, device="cuda:99")(sound(2))


class Lines(Progress):
    def __init__(self):
        self.notices = []

    def say(self, line):
        if line.startswith("Notice"):
            self.notices.append(line)


@pytest.fixture
def child(monkeypatch):
    """An encoder process of the test's own."""
    child = process.EncoderProcess()
    monkeypatch.setattr(process, "_get_child", lambda _: child)
    yield child
    child.stop()


def without_cache(encoder, **options):
    with use_scratch_cache(), using(**options):
        return encoder(sound(1))


@needs_extra
@pytest.mark.parametrize("gpu", ["cuda:99", "meta"], ids=["on loading", "while running"])
def test_the_processor_stands_in_for_a_gpu_that_fails(child, gpu):
    """PyTorch's device `meta` takes the weights, and then has no numbers to give."""
    child.best_device = gpu
    expected = without_cache(Encoder(model=TINY, device="cpu", precision="auto"))
    lines = Lines()
    for _ in range(2):
        np.testing.assert_array_equal(without_cache(Encoder(model=TINY), progress=lines), expected)
    [notice] = lines.notices
    assert f"{gpu} cannot run {TINY}, so the processor takes over" in notice


@needs_extra
def test_the_runtimes_device_overrules_only_auto():
    assert len(without_cache(Encoder(model=TINY, device="cpu"), device="cuda:99")) == 49
    with pytest.raises(InputError, match=r"cannot use cuda:99 .* Choose cpu, or auto"):
        without_cache(Encoder(model=TINY), device="CUDA:99")
    with pytest.raises(InputError, match="there is no device 'gpu'"):
        without_cache(Encoder(model=TINY), device="gpu")


@needs_extra
@pytest.mark.parametrize(
    "change",
    ["torch.ops.onednn = object()", "torch.ops.onednn.qlinear_pointwise = torch.ops.onednn.qlinear_prepack"],
    ids=["missing", "other arguments"],
)
def test_floating_point_stands_in_for_int8_operators_that_fail(child, monkeypatch, change):
    has_avx2 = "torch.cpu.get_capabilities = lambda: {'avx2': True}"
    monkeypatch.setattr(process, "START", f"import torch; {has_avx2}; {change}; {process.START}")
    expected = without_cache(Encoder(model=TINY, device="cpu", precision="float32"))
    lines = Lines()
    for _ in range(2):
        frames = without_cache(Encoder(model=TINY, device="cpu"), progress=lines)
        np.testing.assert_array_equal(frames, expected)
    [notice] = lines.notices
    assert "cannot multiply in int8" in notice


def encoder_of(recipe, *settings):
    return load_recipe(recipe, settings).recipe.features["encoder"]


def test_shipped_recipes_pin_the_ready_models_revision():
    ready = (Path(__file__).parents[1] / "models/general/model.json").read_text("utf-8")
    revisions = {
        stream.revision
        for name in list_shipped_recipes()
        for stream in load_recipe(name).recipe.features.values()
        if isinstance(stream, Encoder)
    }
    assert revisions == set(re.findall(r'"revision": "(\w+)"', ready))


def test_another_model_does_not_inherit_a_revision():
    pinned = encoder_of("encoder_emodb")
    assert encoder_of("encoder_emodb", f"features.encoder.model={pinned.model}") == pinned
    assert encoder_of("encoder_emodb", "features.encoder.layers=4").revision == pinned.revision
    assert encoder_of("encoder_emodb", "features.encoder.model=./mine").revision is None
    assert encoder_of({"extends": "paper", "features": {"encoder": {"model": TINY}}}).revision is None
    both = ["features.encoder.revision=v2", f"features.encoder.model={TINY}"]
    assert encoder_of("encoder_emodb", *both).revision == "v2"
    sweep = load_recipe("encoder_emodb", {"sweep.features.encoder.model": [pinned.model, TINY]})
    assert [point.loaded.recipe.features["encoder"].revision for point in sweep.list_variants()] == [
        pinned.revision,
        None,
    ]


@needs_extra
def test_level_rate_and_silence():
    encoder = Encoder(model=TINY, chunk=1)
    assert np.std(encoder(sound(1)) - encoder(sound(1) // 4)) < 0.05
    for rate in (8000, 11025, 44100):
        samples = sound(2.3, rate=rate)
        assert encoder(samples, rate).shape == (encoder.grid(rate).count_frames(len(samples)), 384)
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
    for name in ("encoder_emodb", "encoder_sequence"):  # `make` reads the recipe to learn what to install
        assert list_extras(load_recipe(name)) == ["encoder"]


@given(st.integers(400, 2_000_000), st.floats(1, 30))
def test_chunks_keep_every_frame_once(length, seconds):
    pieces = list(cut_chunks(np.arange(length), GRID, seconds))
    starts = np.concatenate([chunk.samples[:: GRID.hop][chunk.kept] for chunk in pieces])
    np.testing.assert_array_equal(starts, np.arange(GRID.count_frames(length)) * GRID.hop)
    assert max(GRID.count_frames(len(chunk.samples)) for chunk in pieces) < seconds * 50
    assert [chunk.last for chunk in pieces] == [False] * (len(pieces) - 1) + [True]
