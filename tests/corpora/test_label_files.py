import pytest
from corpus_checks import faults, lay, read, table
from hypothesis import given
from hypothesis import strategies as st

from htkwrap.core.errors import InputError
from htkwrap.core.timing import Span
from htkwrap.formats.textgrid import format_textgrid, read_textgrid
from htkwrap.htk.dictionary import read_dictionary
from htkwrap.measures.settings import Reference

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
        (
            "../lab/{stem}.lab",
            "lab/a.lab",
            "separator ;\n#\n0.2 125 sil\n0.5 125 ah ; score -3.5\n1.0 125 2\n",
        ),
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


TWO = ((0, 0.5, "anger"), (0.5, 1, "neutral"))
SHORT = textgrid(emotion=TWO)
LONG = format_textgrid({"emotion": [Span(*span) for span in TWO]}, 1)
CHRONOLOGICAL = """"Praat chronological TextGrid text file"
0 1   ! Time domain.
2   ! Number of tiers.
"TextTier" "bell" 0 1
"IntervalTier" "emotion" 0 1
2 0 0.5 "anger"
1 0.2 "ding"
2 0.5 1 "neutral\""""
# As Praat 6.1 saves it.
BINARY = bytes.fromhex(
    "6f6f42696e61727946696c6508546578744772696400000000000000003ff0000000000000010000000208546578745469657200"
    "0462656c6c00000000000000003ff0000000000000000000013fc999999999999a0001780c496e74657276616c54696572000765"
    "6d6f74696f6e00000000000000003ff00000000000000000000200000000000000003fe0000000000000ffff000600c400720067"
    "00650072d83dde003fe00000000000003ff000000000000000062263616c6d22"
)


def elan(tiers, header="", times=(0, 500, 1000)):
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{n}"' + ("/>" if time is None else f' TIME_VALUE="{time}"/>')
        for n, time in enumerate(times)
    )
    return f"<ANNOTATION_DOCUMENT><HEADER>{header}</HEADER><TIME_ORDER>{slots}</TIME_ORDER>{tiers}</ANNOTATION_DOCUMENT>"  # noqa: E501


def elan_tier(name, labels, parent=None):
    kind = "REF_ANNOTATION" if parent else "ALIGNABLE_ANNOTATION"
    annotations = "".join(
        f'<ANNOTATION><{kind} ANNOTATION_ID="{name}{n}" '
        + (
            f'ANNOTATION_REF="{parent}{n}">'
            if parent
            else f'TIME_SLOT_REF1="t{n}" TIME_SLOT_REF2="t{n + 1}">'
        )
        + f"<ANNOTATION_VALUE>{label}</ANNOTATION_VALUE></{kind}></ANNOTATION>"
        for n, label in enumerate(labels)
    )
    return f'<TIER TIER_ID="{name}">{annotations}</TIER>'


EMOTIONS = elan_tier("emotion", ["anger", "neutral"])
RTTM = (
    "SPEAKER a 1 0.500 0.500 <NA> <NA> neutral <NA> <NA>\nSPEAKER a 1 0.000 0.500 <NA> <NA> anger <NA> <NA>\n"
)
SAME_TIMELINE = {
    "long.TextGrid": LONG,
    "negative.TextGrid": LONG.replace("xmin = 0.0", "xmin = -0.25"),
    "exponent.TextGrid": LONG.replace("0.5", "5e-01"),
    "overlap.TextGrid": LONG.replace("xmax = 0.5", "xmax = 0.50000001"),
    "unpadded.TextGrid": LONG.replace(" = ", "="),
    "no_newline.TextGrid": SHORT.rstrip(),
    "no_blank_line.TextGrid": SHORT.replace("\n\n", "\n"),
    "old.TextGrid": SHORT.replace('File"\nObject class = ', 'File short"\n'),
    "comments.TextGrid": SHORT.replace("<exists>", '<exists> ! 3 "tiers'),
    "chronological.TextGrid": CHRONOLOGICAL,
    "item_in_text.TextGrid": textgrid(note=[(0, 1, 'item [2]:\n xmin = 3 ""so""!')], emotion=TWO),
    "twins.TextGrid": textgrid(twin=[(0, 1, "")], emotion=TWO).replace("twin", "emotion"),
    "bare.TextGrid": LONG.encode("utf-16-le"),
    "latin.TextGrid": textgrid(größe=[(0, 1, "ä")], Emotion=TWO).encode("latin-1"),
    "plain.eaf": elan(EMOTIONS),
    "dependent.eaf": elan(elan_tier("emotion", ["anger", "neutral"], "words") + elan_tier("words", "ab")),
    "unaligned.eaf": elan(EMOTIONS, times=(0, None, 1000)),
    "audacity.txt": "0.500000\t1.000000\tneutral\n\\\t100.0\t800.0\n0.000000\t0.500000\tanger\n",
    "comma.txt": '0\t0,5\t"anger"\t\r\n0,7\t0,7\tcough\r\n0,5\t1\tneutral\r\n'.encode("utf-16"),
    "spreadsheet.TXT": "0;0,5;anger;\n;;;\n0,5;1;neutral\u200b;\n",
    "commas.txt": "0,0.5,anger\n0.5,1,neutral",
    "htk.txt": "0 5000000 anger\n5000000 10000000 neutral\n",
    "turns.rttm": ";; a comment\nSPKR-INFO a 1 <NA> <NA> <NA> unknown anger <NA>\n" + RTTM,
}


def timeline(folder, suffix, content, **keys):
    (folder / f"a{suffix}").write_bytes(content.encode() if isinstance(content, str) else content)
    return {
        "path": table(folder, "path,speaker", "a.wav,s"),
        "timeline": {"files": "{stem}" + suffix.replace("TXT", "txt")} | keys,
    }


@pytest.mark.parametrize("name", SAME_TIMELINE)
def test_one_timeline_in_many_forms(tmp_path, name):
    (utterance,) = read(
        "csv", **timeline(tmp_path, name[name.index(".") :], SAME_TIMELINE[name], tier="emotion")
    )
    assert tuple((round(start, 6), round(end, 6), label) for start, end, label in utterance.timeline) == TWO


def test_a_binary_textgrid(tmp_path):
    (utterance,) = read("csv", **timeline(tmp_path, ".TextGrid", BINARY))
    assert utterance.timeline == ((0, 0.5, "ärger\N{GRINNING FACE}"), (0.5, 1, '"calm"'))


@pytest.mark.parametrize("whole", [BINARY, SHORT.rstrip().encode()])
def test_a_textgrid_that_is_cut_short_is_refused(tmp_path, whole):
    for length in range(len(whole)):
        (tmp_path / "a").write_bytes(whole[:length])
        with pytest.raises(InputError):
            read_textgrid(tmp_path / "a")


@given(labels=st.lists(st.text('ab"!=<>\n 1ä怒', max_size=6), max_size=4))
def test_a_textgrid_round_trips(tmp_path_factory, labels):
    spans = [Span(n + 0.1, n + 1, label) for n, label in enumerate(labels)]
    path = tmp_path_factory.getbasetemp() / "round.TextGrid"
    path.write_text(format_textgrid({'a "b"': spans}, 9), "utf-8")
    (tier,) = read_textgrid(path)
    assert (tier.name, [each.span for each in tier.intervals[1::2]]) == ('a "b"', spans)
    assert [0, *(each.end for each in tier.intervals)] == [*(each.start for each in tier.intervals), 9]


def test_tiers_by_number_and_by_speaker(tmp_path):
    twins = textgrid(t=[(0, 1, "joy")], u=TWO).replace('"u"', '"t"')
    assert "'t' (1), 't' (2)" in faults("csv", **timeline(tmp_path, ".TextGrid", twins, tier="t"))
    assert read("csv", **timeline(tmp_path, ".TextGrid", twins, tier="2"))[0].timeline == TWO
    own = textgrid(mood_r=[(0, 1, "joy")], mood_s=TWO)
    assert read("csv", **timeline(tmp_path, ".TextGrid", own, tier="mood_{speaker}"))[0].timeline == TWO


def test_elan_counts_from_the_origin_of_its_recording(tmp_path):
    media = '<MEDIA_DESCRIPTOR MEDIA_URL="file:///x/a.mp4"/><MEDIA_DESCRIPTOR MEDIA_URL="file:///x/a.wav" TIME_ORIGIN="2000"/>'  # noqa: E501
    (utterance,) = read("csv", **timeline(tmp_path, ".eaf", elan(EMOTIONS, media)))
    assert utterance.timeline == ((2, 2.5, "anger"), (2.5, 3, "neutral"))


def test_one_rttm_for_all_recordings_and_channels(tmp_path):
    others = "SPEAKER a 2 0 1 <NA> <NA> joy <NA>\nSPEAKER b 1 0 1 <NA> <NA> fear <NA>\n"
    lay(tmp_path, texts={"all.rttm": RTTM + others})
    path = table(tmp_path, "path,speaker,channel", "a.wav,s,1", "a.wav,t,2", "b.wav,s,")
    utterances = read("csv", path, timeline={"files": "all.rttm"})
    assert [u.emotions for u in utterances] == [["anger", "neutral"], ["joy"], ["fear"]]
    assert utterances[0].name_origin(utterances[0].timeline[1]) == f"{path}:2: all.rttm:1"


@pytest.mark.parametrize("name", ["call 1", "call 1 2 3", "my  first call"])
@pytest.mark.parametrize("files", ["all.rttm", "{stem}.rttm"])
@pytest.mark.parametrize("ending", [" <NA> <NA>", " 0.9", ""])
def test_rttm_of_a_recording_with_blanks_in_its_name(tmp_path, name, files, ending):
    text = RTTM.replace(" a ", f" {name} ").replace(" <NA> <NA>\n", f"{ending}\n")
    lay(tmp_path, texts={files.format(stem=name): text})
    (utterance,) = read("csv", table(tmp_path, "path", f"{name}.wav"), timeline={"files": files})
    assert utterance.timeline == ((0, 0.5, "anger"), (0.5, 1, "neutral"))


@pytest.mark.parametrize(
    ("suffix", "text", "expected"),
    [
        (".rttm", RTTM.replace(" a 1 ", " a 1 7 "), "no SPEAKER line for the recording 'a'"),
        (".txt", "0\t0.6\tanger\n0.5\t1\tjoy", "a.txt:2: 'joy' at 0.5 s overlaps"),
        (".txt", "so it goes", "a.txt:1"),
        (".rttm", RTTM.replace("anger <NA>", "very angry"), "a.rttm:2: expected a label of one word"),
        (".eaf", "<ANNOTATION_DOCUMENT>", "not readable as an ELAN file"),
        (".eaf", elan(EMOTIONS, times=()), "is missing, or has no time"),
        (".TextGrid", SHORT.replace("anger", 'an"ger'), "a.TextGrid:15: not readable as a TextGrid: a quot"),
    ],
)
def test_unusable_timelines(tmp_path, suffix, text, expected):
    assert expected in faults("csv", **timeline(tmp_path, suffix, text))


def test_a_dictionary_with_one_line_in_latin_1(tmp_path):
    (tmp_path / "d").write_bytes(b";;; comment\nDEITY  D IY1\nD\xc9J\xc0  D EY2\nDELL  D EH1 L\n")
    dictionary = read_dictionary(tmp_path / "d", "utf-8-sig")
    assert (dictionary["deity"], dictionary["dell"]) == ([("D", "IY1")], [("D", "EH1", "L")])
