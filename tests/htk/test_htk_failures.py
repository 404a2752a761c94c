"""Each recorded failure of HTK 3.4.1 is prevented, or reported in the user's own words with its log."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import driving
import numpy as np
import pytest
import recording
import soundfile
from driving import frames, speech, transcripts
from recording import FOLDER, TRAIN
from transcript import FAILURES, recorded

import htkwrap
from htkwrap.core.errors import EngineError, InputError
from htkwrap.core.hmms import Network
from htkwrap.features.filter_banks import Mfcc
from htkwrap.hmm import training
from htkwrap.hmm.topology import Topology
from htkwrap.runtime.context import using

LABELS = ("1", "3:", "Ärger", "joy")


def models():
    return replace(recording.models("hmm5"), names=LABELS)


def code(engine):
    return list(engine.code(speech("wav/u01.wav"), recording.coding("mfb.cfg")))


def initialise(engine):
    engine.initialise(driving.prototypes(models()), frames(TRAIN), recording.examples(frames(TRAIN)))


def reestimate(engine):
    engine.reestimate(models(), frames(TRAIN[:2]), transcripts(TRAIN[:2]))


def decode(engine):
    engine.decode(recording.models("hmm5"), frames(TRAIN[:3]), Network.loop(4))


# By title: the operation, what the message must hold, and the files that HTK left.
REPLAYED = {
    "HCopy: sphere audio": (code, ["not in RIFF", "my u01.wav"], {}),
    "HCopy: float audio": (code, ["Only standard PCM", "my u01.wav"], {}),
    "HCopy: pcm24 audio": (code, ["Only 8/16 bit", "my u01.wav"], {}),
    "HCopy: shorter than a window": (code, ["empty buffer", "my u01.wav"], {}),
    "HCopy: no such file": (code, ["+6210", "my u01.wav"], {}),
    "HCopy: no such output folder": (code, ["+6311", "my u01.wav"], {}),
    "HCopy: a space in a list": (code, ["-1019", "my u01.wav"], {}),
    "HCopy: a misspelt setting is ignored (20 channels come out)": (
        code,
        ["(185, 20)", "my u01.wav"],
        {"fea/u01.fea": "bad/typo.fea"},
    ),
    "HInit: vFloors without a ~o line": (initialise, ["+7032", "the label '1'"], {}),
    "HInit: fewer than three examples": (initialise, ["Too Few", "the label '1'"], {}),
    "HInit: prototype of another kind": (initialise, ["+2150", "my u01.wav", "the label '1'"], {}),
    "HERest: given the coding config": (reestimate, ["+6251", "my u01.wav", "my u02.wav"], {}),
    "HERest: a file with no labels": (reestimate, ["+6510", "my u02.wav"], {}),
    "HERest: a label with no model": (reestimate, ["Unknown label", "my u01.wav"], {}),
    "HERest: a model with under three examples stays as it was; exit 0": (
        reestimate,
        ["185 of 364 frames", "my u02.wav"],
        {},
    ),
    "HERest: fewer frames than states; skipped, exit 0": (reestimate, ["-7324", "my u01.wav"], {}),
    "HERest: the beam loses every path": (reestimate, ["-7324", "my u01.wav"], {}),
    "HERest: no such output folder": (reestimate, ["+7011", "my u01.wav"], {}),
    **{
        title: (decode, ["did not decode", "my u03.wav"], {"rec1.mlf": "bad/short_rec.mlf"})
        for title in [
            "HVite: a file that cannot be decoded is left out in silence; exit 0",
            "The same with tracing",
        ]
    },
    "HVite: features of another size": (decode, ["+3231", "my u01.wav"], {}),
}


def assert_reported(operation, engine, words):
    """Returns the log that the message names."""
    with pytest.raises(EngineError) as caught:
        operation(engine)
    message = str(caught.value)
    assert [word for word in words if word not in message] == [], message
    return Path(re.search("Its log: (.*)", message)[1]).read_text()


def test_no_recorded_failure_is_overlooked():
    assert set(FAILURES) - set(REPLAYED) == {"HCopy: digital silence"}  # prevented below


@pytest.mark.parametrize("title", REPLAYED)
def test_replayed(title, monkeypatch, tmp_path):
    operation, words, left = REPLAYED[title]

    def start(command, folder):
        call = recorded("-V") if "-V" in command else FAILURES[title]
        for ours, theirs in left.items() if "-V" not in command else ():
            shutil.copy(FOLDER / theirs, folder / ours)
        return call.status, call.output

    driving.use(start, monkeypatch, tmp_path)
    assert FAILURES[title].output in assert_reported(operation, driving.driver(tmp_path), words)


@pytest.mark.parametrize(
    ("script", "operation", "words", "logged"),
    [
        (
            "ulimit -c 0; kill -SEGV $$",
            decode,
            ["Segmentation fault", "my u01.wav", "my u03.wav"],
            "exit -11",
        ),
        ("echo no libX11 >&2; exit 127", decode, ["exit status 127", "my u01.wav"], "no libX11"),
        ("echo '  ERROR [+7011]  SaveHMMSet' >&2", reestimate, ["+7011"], "exit 0"),
        (r"printf '\377\n'; exit 3", code, ["exit status 3"], "exit 3"),
        ("", code, ["did not code", "my u01.wav"], "$ HCopy"),
        ("echo half > fea/u01.fea", code, ["did not code", "my u01.wav"], "$ HCopy"),
        ("", initialise, ["of 44 examples", "the label '1'"], "$ HInit"),
        ("", reestimate, ["of 364 frames"], "$ HERest"),
        ("", lambda engine: engine.split(models(), 8), ["no usable models"], "$ HHEd"),
        ("", decode, ["no usable labels", "my u01.wav"], "$ HVite"),
        ("""printf '#!MLF!#\\n"*/u01.rec"\\n' > rec1.mlf""", decode, ["no usable labels"], "$ HVite"),
    ],
)
def test_a_process_that_fails(script, operation, words, logged, monkeypatch, tmp_path):
    monkeypatch.setenv("HTK_BIN", driving.install(tmp_path / "bin", script))
    assert logged in assert_reported(operation, driving.driver(tmp_path), words)


@pytest.fixture
def on_htk(monkeypatch, tmp_path):
    """On the stand-in, which is not HTK but refuses what HTK refuses."""
    driving.use("stand-in", monkeypatch, tmp_path)
    engine = driving.driver(tmp_path)
    with using(engine="htk", cache=engine.cache, workers=engine.workers):
        yield engine


@pytest.mark.parametrize("name", ["sphere", "float", "pcm24"])
def test_audio_that_hcopy_refuses_is_converted(on_htk, tmp_path, name):
    path = FOLDER / f"bad/{name}.wav"
    if name == "float":  # the recorded one is on the scale of 16-bit integers
        soundfile.write(tmp_path / path.name, soundfile.read(path)[0] / 32768, 16000, "FLOAT")
        path = tmp_path / path.name
    [coded] = on_htk.code(speech(path), recording.coding("mfb.cfg"))
    [staged] = on_htk.cache.folder.rglob("*.wav")
    assert (soundfile.info(staged).format, soundfile.info(staged).subtype) == ("WAV", "PCM_16")
    assert np.isfinite(coded).all()


@pytest.mark.parametrize("name", ["tiny.wav", "none.wav"])
def test_a_short_or_missing_file_is_refused_before_coding(on_htk, tmp_path, name):
    shutil.copy(FOLDER / "bad/tiny.wav", tmp_path)
    (tmp_path / "labels.csv").write_text(f"path,emotion,speaker\n{name},anger,a\n")
    with pytest.raises(InputError, match=name):
        htkwrap.check("demo", engine="htk", settings={"corpus.path": str(tmp_path / "labels.csv")})


def test_digital_silence_with_raw_energy_is_refused(on_htk):
    with pytest.raises(InputError, match=r"my zeros\.wav: digital silence"):
        Mfcc(**recording.coding("coding/mfcc_e_raw.cfg").model_dump()).extract(speech("bad/zeros.wav"))


def test_a_rare_label_is_refused_before_training(on_htk):
    one = recording.examples(frames(TRAIN)).take(np.array([0]))
    with pytest.raises(InputError, match="'Ärger' has 2 examples"):
        training.train_hmms(LABELS, frames(TRAIN[:1]), one, one, Topology(), "")
