import re
import unicodedata
from pathlib import Path

import pytest
import yaml
from corpus_checks import examine, faults, lay, read, table

DOCS = Path(__file__).parents[2] / "docs/corpora.md"


def test_a_german_spreadsheet(tmp_path):
    path = table(
        tmp_path,
        "\ufeffsep=;\r\nAufnahmen, Mai;;;;;;\r\n;;;;;;\r",
        "Datei ; EMOTION;Speaker;Gender;Start;End;Agreement\r",
        "wav\\b.wav; Ärger ;03;W;10,5;12,125;80 %\r\n;;;;;;\r",
        "wav\\b.wav;ärger;3;Man;2;10,5;0,8\r",
    )
    rows = [
        (u.id, u.clips[0][1:3], u.emotion, u.speaker, u.gender, u.agreement, u.origin[-2:])
        for u in read("csv", path, columns={"path": "datei"})
    ]
    assert rows == [
        ("wav/b.wav@2-10.5", (2, 10.5), "ärger", "3", "male", 0.8, ":7"),
        ("wav/b.wav@10.5-12.125", (10.5, 12.125), "ärger", "03", "female", 0.8, ":5"),
    ]


def test_labels_stay_text(tmp_path):
    labels = ["1", "3:", "no", "NA", "Very  Angry"]
    table(tmp_path, "path,emotion,speaker", *(f"{n}/a.wav,{label},s" for n, label in enumerate(labels)))
    assert [u.emotion for u in read("csv", tmp_path)] == ["1", "3:", "no", "na", "very_angry"]


def test_every_bad_row_is_named_at_once(tmp_path):
    rows = {
        "b.wav,,s,,,,": "'b.wav' has no emotion",
        ",joy,s,,,,": "the path cell is empty",
        "d.wav,joy,s": "3 cells under 7 headings",
        "d.wav,joy,s,,,0,8,": "8 cells under 7 headings",
        "./a.wav,anger,s,,,,": "'a.wav' is already listed",
        "e.wav,joy,s,,2,1,": "expected 0 <= start < end",
        'f.wav,joy,s,,"1,234",5,': "start: '1,234' is ambiguous",
        "f.wav,joy,s,,,5,": "give both start and end",
        "g.wav,joy,s,,,,80": "agreement: '80' is not a share",
        "i.wav,joy,s,m,,,": "speaker 's' is male here",
    }
    path = table(tmp_path, "path,emotion,speaker,gender,start,end,agreement", "a.wav,joy,s,f,,,", *rows)
    message = faults("csv", path)
    for line, expected in enumerate(rows.values(), 3):
        assert f"t.csv:{line}: {expected}" in message


def test_a_missing_column_is_named(tmp_path):
    message = faults("csv", table(tmp_path, "file,emotion", "a.wav,joy"))
    assert re.search(r"t.csv:1: no column headed 'path'.*file.*`columns`", message)
    assert re.search(r"no emotion.*`columns`.*mood", faults("csv", table(tmp_path, "path,mood", "a.wav,joy")))
    _, findings = examine("csv", table(tmp_path, "path,emotion,actor", "a.wav,joy,s"))
    assert re.search(r"no speaker is known.*`columns`.*actor", findings.notices[0])


def test_another_encoding_must_be_named(tmp_path):
    (tmp_path / "t.csv").write_text("path,emotion,speaker\na.wav,Ärger,s", "cp1252")
    assert "corpus.encoding" in faults("csv", tmp_path)
    assert "not a text encoding" in faults("csv", tmp_path, encoding="ansi-ish")
    assert read("csv", tmp_path, encoding="cp1252")[0].emotion == "ärger"


def test_paths_from_other_machines(tmp_path):
    lay(tmp_path, unicodedata.normalize("NFD", "wav/ä.wav"), "wav/b.wav", "wav/c.wav")
    rows = ["wav/ä.wav,joy,s", "C:\\Study\\wav\\b.wav,joy,s", f"{tmp_path}/wav/c.wav,joy,s"]
    utterances = read("csv", table(tmp_path, "path,emotion,speaker", *rows))
    assert [u.id for u in utterances] == ["wav/b.wav", "wav/c.wav", "wav/ä.wav"]
    assert all(u.clips[0].path.exists() for u in utterances)


def test_two_speakers_at_once_have_two_ids(tmp_path):
    path = table(tmp_path, "path,emotion,speaker,start,end", "a.wav,joy,s,0,1", "a.wav,joy,t,0,1")
    assert [u.id for u in read("csv", path)] == ["a.wav@0-1#s", "a.wav@0-1#t"]


def test_selection_counts_what_it_leaves_out(tmp_path):
    rows = ["a.wav,Joy,s,1", "b[1].wav,joy,s,1", "c.wav,glee,s,0.5", "d.wav,fear,s,1", "x/e.wav,glee,s,1"]
    path = table(tmp_path, "path,emotion,speaker,agreement", *rows, "f.wav,glee,s,", "g.wav,glee,s,0.6")
    keys = {"merge": {"happy": ["joy", "glee"]}, "emotions": ["happy"], "min_agreement": 0.6}
    utterances, findings = examine("csv", path, exclude=["b[1].wav", "e.*", "nothing*"], **keys)
    assert [(u.id, u.emotion) for u in utterances] == [("a.wav", "happy"), ("g.wav", "happy")]
    assert sorted(item for item, _ in findings.excluded) == ["b[1].wav", "c.wav", "d.wav", "f.wav", "x/e.wav"]
    assert findings.notices == ["exclude: 'nothing*' matches no id or file."]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"emotions": ["angry"]}, "Did you mean 'anger'?"),
        ({"min_agreement": 0.5}, "does not say how far its raters agree"),
        ({"merge": {"a": "anger", "b": "anger"}}, "goes into both"),
        ({"exclude": "*"}, "1 left out"),
    ],
)
def test_keys_that_the_corpus_cannot_serve(tmp_path, keys, expected):
    assert expected in faults("csv", table(tmp_path, "path,emotion,speaker", "a.wav,anger,s"), **keys)


def test_a_table_of_speakers(tmp_path):
    table(tmp_path, "path,emotion,speaker", "a.wav,joy,03", "b.wav,joy,3")
    lay(tmp_path, texts={"people.csv": "Speaker;Gender\n03;F"})
    utterances, findings = examine("csv", tmp_path, speakers=str(tmp_path / "people.csv"))
    assert [u.gender for u in utterances] == ["female", "female"]
    utterances, findings = examine(
        "csv", tmp_path, speakers=str(tmp_path / "people.csv"), distinct_speakers=True
    )
    assert [u.gender for u in utterances] == ["female", ""]
    assert "no gender for 1 speakers: 3" in findings.notices[0]


@pytest.mark.parametrize(
    ("corpus", "expected"),
    [
        (
            "crema-d",
            {"AudioWAV/1001_DFA_ANG_XX.wav": "1001 anger", "AudioWAV/1091_IEO_SAD_HI.wav": "1091 sadness"},
        ),
        ("tess", {"OAF_n/OA_bite_neutral.wav": "OA neutral", "YAF_back_ps.WAV": "YA surprise"}),
        ("savee", {"AudioData/DC/a01.wav": "DC anger", "AudioData/KL/sa15.wav": "KL sadness"}),
    ],
)
def test_the_documented_patterns(tmp_path, corpus, expected):
    recipes = [
        yaml.safe_load(text) for text in re.findall(r"```yaml\n(.*?)```", DOCS.read_text("utf-8"), re.S)
    ]
    (keys,) = [recipe["corpus"] for recipe in recipes if recipe.get("corpus", {}).get("path") == corpus]
    utterances, findings = examine(**keys | {"path": lay(tmp_path, *expected, "stray.wav")})
    assert {u.id: f"{u.speaker} {u.emotion}" for u in utterances} == expected
    assert [item for item, _ in findings.excluded] == ["stray.wav"]


def test_a_pattern_with_folders_and_a_repeated_field(tmp_path):
    lay(tmp_path, "F/ann/ann (joy).flac", "F/ann/bea (joy).flac")
    (only,) = read("pattern", tmp_path, pattern="{gender}\\{speaker}\\{speaker} ({emotion})")
    assert (only.gender, only.speaker, only.emotion) == ("female", "ann", "joy")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (None, "needs `pattern`"),
        ("{speaker}_*.wav", "put {emotion} into the pattern"),
        ("{speaker}{emotion}.wav", "nothing says where {emotion} begins"),
        ("{speaker_{emotion}.wav", "write a field as {name}"),
        ("{speaker}_{emotion}" + "_*" * 40 + "x.wav", "does not fit"),
    ],
)
def test_patterns_that_cannot_work(tmp_path, pattern, expected):
    assert expected in faults("pattern", lay(tmp_path, "a_" * 100 + ".wav"), pattern=pattern)


def test_a_kaldi_folder(tmp_path):
    files = {
        "wav.scp": "r1 wav/my call.wav\nr2 wav/unused.wav",
        "segments": "u1 r1 0.5 2.125\nu2 r1 2.125 -1",
        "utt2spk": "u1 s\nu2 s\nu3 s",
        "moods": "u1 Anger\nu2 joy",
        "text": "u1 not again\nu2",
        "spk2gender": "s f",
    }
    lay(tmp_path, "wav/my call.wav", texts={f"data/train/{name}": text for name, text in files.items()})
    (first, second), findings = examine("kaldi", tmp_path / "data/train", columns={"emotion": "moods"})
    assert first.clips[0][:4] == (tmp_path / "wav/my call.wav", 0.5, 2.125, None)
    assert (first.emotion, first.gender, first.text, second.clips[0].end) == (
        "anger",
        "female",
        "not again",
        None,
    )
    assert [item for item, _ in findings.excluded] == ["u3", "r2"]


def test_kaldi_pipes_are_never_run(tmp_path):
    recordings = f"u1 touch {tmp_path}/ran |\nu2 b.wav\nu2 c.wav"
    lay(tmp_path, texts={"wav.scp": recordings, "utt2spk": "u1 s", "utt2emo": "u1 joy"})
    message = faults("kaldi", tmp_path)
    assert "wav.scp:1: this is a command" in message
    assert "wav.scp:2: u2 is missing from utt2spk" in message
    assert "wav.scp:3: 'u2' is already listed" in message
    assert not (tmp_path / "ran").exists()
