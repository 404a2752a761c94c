"""The driver against the recorded run of HTK 3.4.1: what it renders, the commands it forms, what it reads."""

import re
import shutil
from dataclasses import replace

import driving
import numpy as np
import pytest
import recording
from driving import acoustic, frames, speech, transcripts
from recording import FOLDER, NAMES, TEST, TRAIN, assert_same_models, assert_same_segments
from transcript import recorded, shape

from htkwrap.core.coding import Coding
from htkwrap.htk.files import FileWriter, Templates
from htkwrap.htk.macros import write_macros
from htkwrap.htk.mlf import read_mlf


@pytest.fixture
def files(tmp_path):
    return FileWriter(tmp_path, Templates())


def assert_rendered(files, ours, theirs):
    """But for the hundredth of a unit that keeps a window from losing a sample."""
    assert (files.folder / ours).read_text().replace("0000.01\n", "0000.0\n") == (FOLDER / theirs).read_text()


@pytest.mark.parametrize("name", ["mfb", "coding/band_8k", "coding/power_zmean", "coding/mfcc_e_raw"])
def test_configuration(files, name):
    files.write_config(recording.coding(f"{name}.cfg"))
    assert_rendered(files, "hcopy.cfg", f"{name}.cfg")


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 32000, 44100, 48000])
def test_dividing_by_the_sample_period_as_hcopy_does_gives_our_frames(files, rate):
    for milliseconds in range(10, 101):
        coding = Coding(kind="FBANK", window=milliseconds / 1000)
        files.write_config(coding)
        units = float(re.search("WINDOWSIZE = (.*)", (files.folder / "hcopy.cfg").read_text())[1])
        assert int(units / (1e7 / rate)) == coding.grid(rate).window


@pytest.mark.parametrize("folder", [".", "user/states1", "user/states5"])
def test_prototype_floor_and_split(files, folder):
    models = driving.prototypes(recording.models(f"{folder}/hmm0"))
    files.write_prototype(models)
    files.write_split_script(2, models.states)
    assert_rendered(files, "proto", f"{folder}/proto")
    assert_rendered(files, "macros", f"{folder}/macros")
    assert_rendered(files, "split.hed", f"{folder}/mu2.hed")


def test_dictionary_adaptation_and_transcripts(files):
    files.write_dictionary(NAMES)
    files.write_map_config(10.0)
    files.write_labels(transcripts(TRAIN + TEST), NAMES, timed=False)
    for name in ("dict", "map.cfg", "untimed.mlf"):
        assert_rendered(files, name, name)


@pytest.mark.parametrize("name", ["loop.slf", "bigram.slf"])
def test_network(files, name):
    files.write_network(recording.network(name), NAMES)
    assert_rendered(files, "network.slf", name)


def test_timed_labels_select_the_recorded_frames(files):
    features = frames(TRAIN)
    files.write_labels(recording.examples(features), NAMES, timed=True)
    ours, theirs = (
        [
            (label.name, range(length)[label.start // 100_000 : label.end // 100_000 + 1])
            for name, length in zip(TRAIN, features.lengths, strict=True)
            for label in read_mlf(folder / "timed.mlf")[name]
        ]
        for folder in (files.folder, FOLDER)
    )
    assert ours == theirs


@pytest.mark.parametrize("folder", ["hmm0", "hmm5", "user/states1/hmm2", "user/states5/hmm2"])
def test_macro_files_are_htks_but_for_more_digits(tmp_path, folder):
    write_macros(tmp_path / "models", recording.models(folder))
    ours, theirs = ((each / "models").read_text().split() for each in (tmp_path, FOLDER / folder))
    for our, their in zip(ours, theirs, strict=True):
        assert our == their or abs(float(our) - float(their)) < 1e-4


@pytest.fixture
def replay(monkeypatch, tmp_path):
    """An engine whose commands must be shaped like the given ones, and which gets their recorded results."""
    waiting = []

    def start(command, folder):
        if command[1:] == ["-V"]:
            return 0, recorded("-V").output
        call, written = waiting.pop(0)
        assert shape(command) == shape(call.command)
        for ours, theirs in written.items():
            shutil.copy(FOLDER / theirs, folder / ours)
        return call.status, call.output

    def engine(*steps, jobs=1):
        waiting.extend(steps)
        return driving.driver(tmp_path, jobs)

    driving.use(start, monkeypatch, tmp_path)
    yield engine
    assert not waiting


def test_version(replay):
    assert replay().name == "HTK 3.4.1"


def test_code(replay, tmp_path):
    names = TRAIN + TEST
    engine = replay((recorded("code.scp"), {f"fea/{name}.fea": f"mfb/{name}.fea" for name in names}))
    coded = list(engine.code(speech(*(f"wav/{name}.wav" for name in names)), recording.coding("mfb.cfg")))
    np.testing.assert_array_equal(np.concatenate(coded), frames(names).rows())
    script = (tmp_path / "htk/01-code/code1.scp").read_text()
    assert script == (FOLDER / "code.scp").read_text().replace("mfb/", "fea/")
    assert next(tmp_path.glob("cache/**/u01.wav")).read_bytes() == (FOLDER / "wav/u01.wav").read_bytes()


def test_initialise(replay):
    steps = [(recorded("HInit", name), {}) for name in NAMES]
    engine = replay(*steps, (recorded("HHEd", "-d"), {"new/models": "hmm0/models"}))
    features, theirs = frames(TRAIN), recording.models("hmm0")
    ours = engine.initialise(driving.prototypes(theirs), features, recording.examples(features))
    assert_same_models(ours, theirs)


def test_reestimate_in_one_shard(replay):
    call = recorded("HERest", "hmm5/stats")
    without_statistics = [word for word in call.command if word not in ("-s", "hmm5/stats")]
    engine = replay((call._replace(command=without_statistics), {"new/models": "hmm5/models"}))
    ours, score = engine.reestimate(recording.models("hmm4"), frames(TRAIN), transcripts(TRAIN))
    assert_same_models(ours, recording.models("hmm5"))
    assert score == 3.770201


def test_reestimate_in_two_shards(replay):
    merge = recorded("sharded/HER1.acc"), {"new/models": "sharded/models"}
    engine = replay((recorded("train1.scp"), {}), (recorded("train2.scp"), {}), merge, jobs=2)
    ours, score = engine.reestimate(recording.models("hmm4"), frames(TRAIN), transcripts(TRAIN))
    assert_same_models(ours, recording.models("hmm5"))
    assert score == 3.770201


def test_split(replay):
    engine = replay((recorded("mu2.hed"), {"new/models": "hmm2/models"}))
    assert_same_models(engine.split(recording.models("hmm1"), 2), recording.models("hmm2"))


@pytest.mark.parametrize("words", [["map"], ["test1.scp", "test2.scp", "map_sharded/HER1.acc"]])
def test_adapt(replay, words):
    *shards, last = map(recorded, words)
    steps = [*((call, {}) for call in shards), (last, {"new/models": "map/models"})]
    engine = replay(*steps, jobs=len(shards) or 1)
    ours = engine.adapt(recording.models("hmm5"), frames(TEST), transcripts(TEST), 10.0)
    assert_same_models(ours, recording.models("map"))


def renumbered(file, tmp_path):
    """The driver numbers the utterances of each call from 1."""
    text = (FOLDER / file).read_text()
    for theirs, ours in zip(TEST, TRAIN, strict=False):
        text = text.replace(theirs, ours)
    (tmp_path / "recorded.mlf").write_text(text)
    return recorded(file), {"rec1.mlf": tmp_path / "recorded.mlf"}


@pytest.mark.parametrize(
    ("result", "lattice", "weight", "penalty"), [("penalty", "loop", 1, -60), ("bigram", "bigram", 8, -20)]
)
def test_decode_leaves_the_acoustic_score(replay, tmp_path, result, lattice, weight, penalty):
    file, network = f"rec/{result}_normalised.mlf", recording.network(f"{lattice}.slf", weight, penalty)
    ours = replay(renumbered(file, tmp_path)).decode(recording.models("hmm5"), frames(TEST), network)
    assert_same_segments(ours, acoustic(file, TEST, network))
    # The same first segment was recorded with neither weight nor penalty.
    assert ours.score[0] == pytest.approx(acoustic("rec/loop_normalised.mlf", TEST).score[0], abs=1e-3)
    assert driving.commands(tmp_path)[0][7:-8] == recorded(file).command[7:-8]


def test_align(replay, tmp_path):
    file, models = "rec/aligned_normalised.mlf", recording.models("hmm5")
    models = replace(models, names=tuple(map(str.upper, NAMES)))
    ours = replay(renumbered(file, tmp_path)).align(models, frames(TEST), transcripts(TEST))
    assert_same_segments(ours, acoustic(file, TEST))
