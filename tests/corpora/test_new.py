"""What `new` makes of tables and folders."""

import io
import json
import shutil
from itertools import product
from pathlib import Path

import pytest
import yaml
from corpus_checks import lay, tone

import htkwrap
from htkwrap.cli.commands import new
from htkwrap.core.errors import Findings
from htkwrap.data.readers.pattern import NamePattern
from htkwrap.data.reading import read_source
from htkwrap.data.sources import Corpus
from htkwrap.recipes.guessing.corpus import propose_corpus
from htkwrap.recipes.loading import load_recipe
from htkwrap.recipes.starter import start_recipe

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
        ("{e}/Actor_0{n}/{s}.wav", "{emotion}/{speaker}/*"),
        ("{s}_speaker_{n}_{e}.wav", "*_*_{speaker}_{emotion}"),
        ("{e}/03-01-05-01-01-0{n}-0{i}.wav", "{emotion}/*-*-*-*-*-*-{speaker}"),
        ("{e}/take{n}_{i}.wav", "{emotion}/*"),
        ("{e}/{i}.wav", "{emotion}/*"),
        ("{e}/0{n}a0{i}Wa.wav", "{emotion}/{speaker:2}*"),
        ("{i}-{e}-spk{n}.wav", "*-{emotion}-{speaker}"),
    ],
)
def test_patterns_of_folders(form, pattern):
    proposal = propose_corpus(lay(Path("own"), *spelt(form)))
    assert (proposal.format, proposal.keys, proposal.candidates) == ("pattern", {"pattern": pattern}, [])


def names(form, *parts):
    """Each file with its speaker, who is the first of the parts."""
    return {form.format(*each): str(each[0]) for each in product(*(part.split() for part in parts))}


COUNTED = names("{1}/{0}_F{2}_A0{2}.wav", "SM1 SM2 SF3", "Angry Sad", "17 18 19")
SHAPES = {
    "a counter that looks like a speaker": COUNTED,
    "only counters beside it": names("{1}/{0}_{2}.wav", "ann ben", "angry sad", "1 2"),
    "folders": names("audio/{0}/{1}/{2}.flac", "ann ben", "angry sad", "1 2"),
    "language first": names("{1}_{0}_{2}_{3}.wav", "001 004", "DK EN", "A N", "1 2"),
    "sentence first": names("{1}-{2}-{0}.wav", "07 08 09", "01 02", "anger neutral"),
    "crema": names("AudioWAV/{0}_{1}_{2}_XX.wav", "1001 1002", "IEO TIE", "ANG SAD"),
    "jl": names("{0}_{1}_{2}_{3}.wav", "female1 male1", "angry sad", "1a 10b", "1 2"),
    "savee": names("AudioData/{0}/{1}{2}.wav", "DC JE", "a sa", "01 02"),
    "tess": names("{0}_{1}_{2}.wav", "OAF YAF", "back bar", "angry ps"),
    "run together": names("{1}/{0}A{2}.wav", "F01 F02 M01", "anger sadness", "01 02"),
    "unique but for the beginning": names("{0}{2}{1}.wav", "03 08", "Wut Leid", "x01 y02"),
    "two that call themselves speakers": names("{2}/spk{1}_actor{0}.wav", "1 2 3", "1 2", "angry sad"),
}


def people(speakers):
    return {frozenset(name for name in speakers if speakers[name] == each) for each in speakers.values()}


@pytest.mark.parametrize("shape", SHAPES)
def test_it_asks_who_speaks_and_offers_the_truth(shape):
    proposal = propose_corpus(lay(Path("own"), *SHAPES[shape]))
    *offers, nobody = (NamePattern(each.pattern) for each in proposal.candidates)
    groupings = [people({name: each.match(name)["speaker"] for name in SHAPES[shape]}) for each in offers]
    assert people(SHAPES[shape]) in groupings
    assert "speaker" not in nobody.fields
    assert "speaker" not in proposal.keys["pattern"]


@pytest.mark.parametrize(
    ("corpus", "pattern", "speakers"),
    [
        ("javanese", "{speaker}-*", 10),
        ("emotale", "*_{speaker}_*", 8),
        ("nemo", "{speaker}_{emotion}_*", 9),
        ("coraa_ser", "{speaker}_*_{emotion}", 42),
    ],
)
def test_it_asks_about_real_corpora(shared, corpus, pattern, speakers):
    assert len(dict(propose_corpus(shared / "corpora" / corpus).candidates)[pattern]) == speakers


@pytest.mark.parametrize("has_table", [False, True])
def test_a_recipe_cannot_run_until_its_speaker_is_chosen(has_table):
    rows = ["path,emotion", *(f"{name},{name.partition('/')[0]}" for name in COUNTED)]
    lay(Path("own"), *COUNTED, texts={"labels.csv": "\n".join(rows)} if has_table else {})
    path = start_recipe("mine", "best_emodb", Path("own")).path
    for command in (htkwrap.check, htkwrap.run):
        with pytest.raises(htkwrap.HtkwrapError, match=r"mine.yaml:\d+: corpus.pattern: choose which part"):
            command(path)
    lines = path.read_text().splitlines()
    path.write_text("\n".join(line for line in lines if not line.startswith("  - ") or "SM1, SM2" in line))
    recipe = load_recipe(path).recipe
    assert {u.id: u.speaker for u in read_source(recipe.corpus, Findings())} == COUNTED
    assert recipe.protocols == load_recipe("best_emodb").recipe.protocols


@pytest.mark.parametrize(
    ("typed", "pattern", "split"),
    [("\n9\n1\n", "{emotion}/{speaker}_*", "speaker"), ("4\n", "{emotion}/*", "random")],
)
def test_on_a_terminal_it_prompts(monkeypatch, typed, pattern, split):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stdin", Terminal(typed))
    monkeypatch.setattr("sys.stdout", screen := Terminal())
    new("mine", corpus=lay(Path("own"), *COUNTED))
    assert "3 speakers: F17, F18, F19" in screen.getvalue()
    recipe = load_recipe("mine.yaml").recipe
    assert (recipe.corpus.pattern, recipe.protocols[recipe.main_protocol].split) == (pattern, split)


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
            "wav,emo,channel,user",
            "downloads/x/{s}/{i}.wav,{e},phone,{s}",
            {
                "audio_folder": ".",
                "columns": {"path": "wav", "emotion": "emo", "speaker": "user", "channel": "none"},
            },
        ),
        (
            "wav/{s}_{i}.wav",
            "id,audio,speaker,emotion",
            "{i},/data/upload/3/da84401{i}-{s}_{i}.wav,{s},{e}",
            {"audio_folder": "wav", "columns": {"path": "audio"}},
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
    proposal = propose_corpus(lay(Path("own"), texts={"labels.csv": "\n".join([head, *spelt(row)])}))
    assert (proposal.path, proposal.keys) == (Path("own/labels.csv"), keys)
    utterances = read_source(Corpus(format="csv", path=str(proposal.path), **keys), Findings())
    found = {(u.clips[0].path.relative_to("own").as_posix(), u.speaker, u.emotion) for u in utterances}
    assert found == set(zip(spelt(audio), spelt("{s}"), spelt("{e}"), strict=True))


def test_known_formats():
    assert propose_corpus(lay(Path("e"), "wav/03a01Fa.wav")).format == "emodb"
    assert propose_corpus(lay(Path("k"), "data/train/wav.scp")).path == Path("k/data/train")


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
    assert "mine.csv" in propose_corpus(folder).doubts[0]
