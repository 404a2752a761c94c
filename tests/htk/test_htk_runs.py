"""Whole runs through the driver, against the built-in engine.

Each runs on real HTK where that is installed, and on a stand-in, which is not HTK, to prove its logic.
"""

from collections import Counter
from importlib.util import find_spec

import driving
import numpy as np
import pandas as pd
import pytest
import recording
from driving import frames
from recording import FOLDER, TEST
from transcript import SHAPES, shape

import htkwrap
from htkwrap.core.errors import EngineError
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Network
from htkwrap.data.synthetic import LEXICON, write_demo_sequences
from htkwrap.features.encoders.checkpoint import EXTRA
from htkwrap.hmm.decoding import LONGEST_TO_DECODE, decode
from htkwrap.htk.engine import HtkEngine
from htkwrap.htk.programs import TOOLS
from htkwrap.runs.doctor import examine_engines
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import using
from htkwrap.runtime.progress import Progress
from htkwrap.runtime.workers import Workers

SMALL = {"model.mixtures": 2, "model.passes": 1, "protocols.paper": None}
ONE_SYSTEM = {"systems.female": None, "systems.male": None}


@pytest.fixture(params=driving.REAL_AND_STAND_IN)
def installed(request, monkeypatch, tmp_path):
    driving.use(request.param, monkeypatch, tmp_path)
    return request.param


def run_both(installed, recipe, settings, tmp_path):
    """The stand-in agrees to the digit. HTK rounds otherwise, which training and tuned choices magnify."""
    ours, theirs = tmp_path / 'HTK\'s "run" 1', tmp_path / "builtin"
    results = [
        htkwrap.run(recipe, out=out, engine=engine, jobs=2, settings=settings)
        for engine, out in (("htk", ours), ("builtin", theirs))
    ]
    gaps = (results[0]["value"] - results[1]["value"]).abs()
    assert gaps.mean() < 6
    assert gaps.max() <= (12 if installed == "real" else 0)
    predicted = [pd.read_csv(out / "predictions.csv", dtype=str)["predicted"] for out in (ours, theirs)]
    assert (predicted[0] == predicted[1]).mean() >= (0.75 if installed == "real" else 1)
    assert set(map(shape, driving.commands(ours))) <= SHAPES
    return ours


def test_doctor(installed):
    lines, progress = [], Progress()
    progress.say = lines.append
    examine_engines(Workers(2), progress)
    assert sum(line.split()[:2] == ["ok", "HTK"] for line in lines) == 8
    assert lines[-1] == "Both engines work, and agree."


def test_doctor_names_an_operation_that_is_off(monkeypatch, tmp_path):
    driving.use("stand-in", monkeypatch, tmp_path)
    monkeypatch.setattr(HtkEngine, "adapt", lambda self, models, *_: models)
    with pytest.raises(EngineError, match=r"off: HTK adapt\."):
        examine_engines(Workers(), Progress())


def test_demo(installed, monkeypatch, tmp_path):
    monkeypatch.setenv("HTKWRAP_CACHE", str(tmp_path / "my 'cache'"))
    out = run_both(installed, "demo", SMALL, tmp_path)
    commands = driving.commands(out)
    started = Counter(command[0] for command in commands)
    assert set(started) == set(TOOLS)
    assert started["HCopy"] == 2 * 2 * 2  # corpora, codings and shards
    assert len(commands) < 80  # for 168 files
    staged = [path.read_bytes() for path in Cache.default().folder.glob("steps/audio-*/*.wav")]
    assert len(set(staged)) == len(staged) > 120
    assert not list(out.rglob("*.fea"))

    # Another title is another run, all of whose steps come from the cache with their logs.
    monkeypatch.setattr(HtkEngine, "_make_job", None)
    htkwrap.run("demo", out=tmp_path / "again", engine="htk", jobs=2, settings=SMALL | {"title": "Again"})
    again = driving.commands(tmp_path / "again")
    # Cached folds do not ask again for what they alone decoded.
    assert [each for each in again if each[0] != "HVite"] == [each for each in commands if each[0] != "HVite"]

    monkeypatch.setenv("HTK_BIN", str(tmp_path / "gone"))
    predicted = htkwrap.predict(out, FOLDER / "wav/u01.wav", jobs=1)
    assert list(predicted["task"]) == ["binary", "four"]


def test_demo_with_adaptation_and_prosody(installed, tmp_path):
    streams = {"features.mfcc": None, "features.prosody": {"kind": "PROSODY_D"}, "adaptation": {"tau": 10}}
    out = run_both(installed, "demo", SMALL | streams | {"systems": {"both": ["mfb", "prosody"]}}, tmp_path)
    assert any("pm" in command for command in driving.commands(out))
    assert "<USER>" in (out / "htk/prosody/01_initialise/proto").read_text()


def test_demo_sequence(installed, monkeypatch, tmp_path):
    out = run_both(
        installed, "demo_sequence", ONE_SYSTEM | {"protocols.speaker_out": None, "model.passes": 2}, tmp_path
    )
    monkeypatch.setenv("HTK_BIN", str(tmp_path / "gone"))
    predicted = htkwrap.predict(out, FOLDER / "wav/u01.wav", jobs=1)
    assert predicted["label"][0] in ("anger", "joy", "neutral", "sadness")


def test_odd_labels_and_paths(installed, tmp_path):
    corpus = tmp_path / 'Jörg\'s "corpus" 2'
    write_demo_sequences(corpus)
    table = pd.read_csv(corpus / "labels.csv").replace({"anger": "Ärger", "joy": "1", "sadness": "3:"})
    (corpus / "f1").rename(corpus / "f 'one' |")
    table["path"] = table["path"].str.replace("f1/", "f 'one' |/")
    table.to_csv(corpus / "labels.csv", index=False)
    fixed = {"rescoring": None, "decoding": {"penalty": -1500, "bigram_weight": 30}, "model.mixtures": 1}
    out = run_both(
        installed, "demo_sequence", SMALL | ONE_SYSTEM | fixed | {"corpus.path": str(corpus)}, tmp_path
    )
    found = pd.read_csv(out / "segments.csv", dtype=str)["label"]
    assert set(found.str.lower()) == {"ärger", "1", "3:", "neutral"}


def test_an_hour_is_decoded_in_pieces(installed, tmp_path):
    rows = frames(TEST).rows()[:, :2]
    hour = Frames.from_arrays([np.resize(rows, (360_000, 2))], "USER")
    given = recording.models("user/states5/hmm2"), hour, Network.loop(4, -20.0)
    htk = driving.driver(tmp_path, 2)
    with using(engine="htk", cache=htk.cache, workers=htk.workers):
        ours = decode(*given)
    theirs = decode(*given)
    assert np.mean(np.repeat(ours.label, ours.lengths) == np.repeat(theirs.label, theirs.lengths)) > 0.99
    listed = [path.read_text().split() for path in htk.cache.folder.rglob("*.scp")]
    assert sum(map(len, listed)) == 360_000 // LONGEST_TO_DECODE
    if installed == "stand-in":
        with pytest.raises(EngineError, match="Segmentation fault"):
            htk.decode(*given)


FOUR = SMALL | {
    "features.mfcc": None,
    "tasks.binary": None,
    "protocols": {"halves": {"split": "speaker", "folds": 2}},
}


def test_projected_encoder_frames(installed, tmp_path):
    if not all(map(find_spec, EXTRA)):
        pytest.skip("needs the extra `encoder`")
    encoder = {"kind": "ENCODER", "model": "openai/whisper-tiny", "dimensions": 8}
    settings = {
        "features": {"encoder": encoder},
        "audio.level": "none",
        "measures": ["residuals"],
        "model.states": 1,
    }
    out = run_both(installed, "demo", FOUR | settings | {"classifier.settings.shrinkage": 0.5}, tmp_path)
    assert "<USER>" in (out / "htk/encoder/01_initialise/proto").read_text()


def test_a_reference_aligned_from_its_transcripts(installed, tmp_path):
    (tmp_path / "words.dict").write_text("".join(f"{word} {phones}\n" for word, phones in LEXICON.items()))
    out = run_both(installed, "demo", FOUR | {"reference.dictionary": tmp_path / "words.dict"}, tmp_path)
    assert any(command[0] == "HVite" and "-a" in command for command in driving.commands(out))
