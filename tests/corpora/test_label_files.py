import pytest
from corpus_checks import faults, lay, read

from htkwrap.measures.reference import Reference

PHONES = ((0, 0.2, "sil"), (0.2, 0.5, "ah"), (0.5, 1, "2"))
HTK = "0 2000000 sil\n2000000 5000000 AH0\n5000000 10000000 2\n"


def textgrid(**tiers):
    """Praat's short form."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 9, "<exists>", len(tiers)]
    for name, spans in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 9, len(spans)]
        lines += [f'{start}\n{end}\n"{label}"' for start, end, label in spans]
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize(
    ("files", "name", "text"),
    [
        (
            "{stem}.TextGrid",
            "wav/a.TextGrid",
            textgrid(phones=[(0, 0.2, ""), (0.2, 0.5, "AH1"), (0.5, 1, "2")]),
        ),
        ("../lab/{stem}.lab", "lab/a.lab", "separator ;\n#\n0.2 125 sil\n0.5 125 ah\n1.0 125 2\n"),
        ("{stem}.lab", "wav/a.lab", HTK),
        ("all.mlf", "all.mlf", f'#!MLF!#\n"*/a.lab"\n{HTK}.\n'),
    ],
)
def test_phones_from_each_kind_of_file(tmp_path, files, name, text):
    lay(tmp_path, "wav/a.wav", texts={name: text})
    (utterance,) = read("pattern", tmp_path, Reference, pattern="*.wav", phones={"files": files})
    assert utterance.phones == PHONES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_timeline_is_cut_to_its_row_and_merged(tmp_path, encoding):
    moods = [(0, 2, "Ärger"), (2, 3, "rage"), (3, 4, ""), (4, 5.5, "joy"), (5.5, 9, "fear")]
    (tmp_path / "a.TextGrid").write_text(textgrid(words=[(0, 9, "so")], mood=moods), encoding)
    lay(tmp_path, texts={"t.csv": "path,speaker,start,end\na.wav,s,1,5.5"})
    timeline = {"files": "{stem}.TextGrid", "tier": "mood"}
    (utterance,) = read("csv", tmp_path, timeline=timeline, merge={"anger": ["ärger", "rage"]})
    assert (utterance.emotion, utterance.timeline) == ("anger", ((0, 2, "anger"), (3, 4.5, "joy")))


def test_equal_base_names_never_share_an_entry(tmp_path):
    entries = '#!MLF!#\n"*/x/a.lab"\n0 9000000 p\n.\n"*/y/a.lab"\n0 9000000 q\n.\n'
    lay(tmp_path, "x/a.wav", "y/a.wav", texts={"two.mlf": entries, "one.mlf": f'#!MLF!#\n"*/a.lab"\n{HTK}.'})
    utterances = read("pattern", tmp_path, Reference, pattern="*", phones={"files": "two.mlf"})
    assert [u.phones[0].label for u in utterances] == ["p", "q"]
    assert "would serve both" in faults(
        "pattern", tmp_path, Reference, pattern="*", phones={"files": "one.mlf"}
    )


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.lab", "sil\nah\n", "has no start and end"),
        ("a.lab", "0.0 1.5 sil\n1.5 2.5 ah\n", "units of 100 ns"),
        ("a.lab", "#\n0.5 1 a\n0.2 1 b\n", "out of order"),
        ("a.lab", "#\nsoon 1 a\n", "a.lab:2"),
        ("a.phn", "0 800000 h#\n", "format timit"),
        ("a.TextGrid", "hello", "not readable as a TextGrid"),
        ("a.TextGrid", textgrid(words=PHONES, phones=PHONES), "set `tier`"),
        ("b.TextGrid", "", "No such file"),
    ],
)
def test_unusable_label_files(tmp_path, name, text, expected):
    lay(tmp_path, "a.wav", texts={name: text})
    assert expected in faults(
        "pattern", tmp_path, Reference, pattern="*", phones={"files": "{stem}" + name[1:]}
    )
