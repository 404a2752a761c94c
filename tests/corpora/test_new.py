"""What `new` makes of tables and folders."""

import json
import shutil
from itertools import product
from pathlib import Path

import pytest
import yaml
from corpus_checks import lay, tone

import htkwrap
from htkwrap.data.loading import read_source
from htkwrap.data.sources import Corpus
from htkwrap.errors import Findings
from htkwrap.recipe.guessing.corpus import propose
from htkwrap.recipe.starter import start_recipe

TAKES = list(product(["ann", "ben"], ["angry", "sad"], [1, 2]))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Deep enough that a search around it meets no other test's audio."""
    monkeypatch.chdir(lay(tmp_path, "a/b/c/note") / "a/b/c")


def spelt(form):
    return [form.format(s=s, e=e, n=n, i=i) for i, (s, e, n) in enumerate(TAKES)]


@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ("{e}/{s}_{n}.wav", "{emotion}/{speaker}_*"),
        ("{e}/take{n}_{i}.wav", "{emotion}/*"),
        ("{e}/{i}.wav", "{emotion}/*"),
        ("{e}/0{n}a0{i}Wa.wav", "{emotion}/{speaker:2}*"),
        ("audio/{s}/{e}/{n}.flac", "{speaker}/{emotion}/*"),
        ("{i}-{e}-spk{n}.wav", "*-{emotion}-{speaker}"),
        ("x{e}/{i}.wav", "{emotion}/*"),
    ],
)
def test_patterns_of_folders(form, pattern):
    proposal = propose(lay(Path("own"), *spelt(form)))
    assert (proposal.format, proposal.keys) == ("pattern", {"pattern": pattern})


@pytest.mark.parametrize(
    ("audio", "head", "row", "keys"),
    [
        (
            "samples/{s}_{e}_{n}.wav",
            "file_id\temotion\tspeaker_id",
            "{s}_{e}_{n}.wav\t{e}\t   {s}",
            {"audio_folder": "samples", "columns": {"path": "file_id", "speaker": "speaker_id"}},
        ),
        (
            "wav/{s}/{e}{n}.wav",
            "Actor,item,heard",
            "{s},{e}{n},{e}",
            {
                "audio_folder": "wav",
                "columns": {"path": "{Actor}/{item}", "speaker": "Actor", "emotion": "heard"},
            },
        ),
        (
            "{s}/{i}.wav",
            "wav,emo,channel",
            "downloads/x/{s}/{i}.wav,{e},phone",
            {
                "audio_folder": ".",
                "pattern": "{speaker}/*",
                "columns": {"path": "wav", "emotion": "emo", "channel": "none"},
            },
        ),
        (
            "clips/dia{n}_utt{i}.wav",
            "Sr No.,Speaker,Emotion,Dialogue_ID,Utterance_ID,StartTime,EndTime",
            '{i},{s},{e},{n},{i},"00:20:57,256","00:20:57,356"',
            {
                "audio_folder": "clips",
                "columns": {"path": "dia{Dialogue_ID}_utt{Utterance_ID}.wav", "start": "none", "end": "none"},
            },
        ),
        ("{i}.wav", "path,emotion,speaker,start,end", "{i}.wav,{e},{s},10,90", {"units_per_second": 1000}),
    ],
)
def test_columns_of_tables(audio, head, row, keys):
    for name in spelt(audio):
        tone(Path("own", name), 0.1)
    proposal = propose(lay(Path("own"), texts={"labels.csv": "\n".join([head, *spelt(row)])}))
    assert (proposal.path, proposal.keys) == (Path("own/labels.csv"), keys)
    utterances = read_source(Corpus(format="csv", path=str(proposal.path), **keys), Findings())
    found = {(u.clips[0].path.relative_to("own").as_posix(), u.speaker, u.emotion) for u in utterances}
    assert found == set(zip(spelt(audio), spelt("{s}"), spelt("{e}"), strict=True))


def test_known_formats():
    assert propose(lay(Path("e"), "wav/03a01Fa.wav")).format == "emodb"
    assert propose(lay(Path("k"), "data/train/wav.scp")).path == Path("k/data/train")


def test_it_says_what_it_could_not_tell():
    rows = [json.dumps({"file": f"{n}.wav", "rating": n}) for n in range(3)]
    starter = start_recipe("own", "demo", lay(Path(), texts={"t.jsonl": "\n".join(rows)}) / "t.jsonl")
    assert "The audio was not found" in starter.doubts[0]
    assert "no emotion is given" in starter.doubts[1]


@pytest.mark.parametrize("shape", ["table", "folders"])
def test_new_and_then_run_without_an_edit(shape):
    rows = ["file_id,emotion,speaker_id"]
    for number, each in enumerate(read_source(Corpus(format="csv", path="demo_emotions"), Findings())):
        if each.speaker in ("f1", "m1") and each.emotion in ("anger", "sadness"):
            folder = Path("own", "samples" if shape == "table" else each.emotion)
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(each.clips[0].path, folder / f"{number}.wav")
            rows.append(f"{number},{each.emotion},{each.speaker}")
    small = (
        "extends: demo\nfeatures: {mfcc: null}\nmodel: {mixtures: 1, passes: 1}\nprotocols: {paper: null}\n"
    )
    lay(Path(), texts={"small.yaml": small + "audio: {level: none}\ntasks: {binary: null, four: all}"})
    lay(Path("own"), texts={"labels.csv": "\n".join(rows)} if shape == "table" else {})
    starter = start_recipe("mine", "small.yaml", Path("own"))
    assert yaml.safe_load(starter.path.read_text())["extends"] == "small.yaml"
    results = htkwrap.run(starter.path, engine="builtin", jobs=1)
    assert set(results["protocol"]) == {"speaker_out" if shape == "table" else "random"}
    assert (len(starter.utterances), results.query("metric == 'uar'")["value"].min() > 70) == (20, True)


def test_a_table_beside_a_known_corpus_is_not_passed_over_in_silence():
    folder = lay(Path("e"), "wav/03a01Fa.wav", texts={"mine.csv": "path,emotion\nwav/03a01Fa.wav,anger\n"})
    assert "mine.csv" in propose(folder).doubts[0]
