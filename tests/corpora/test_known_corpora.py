from collections import Counter
from typing import get_args

import pytest
import trees
from corpus_checks import examine, faults, lay, read

from htkwrap.data.readers import import_reader
from htkwrap.data.sources import Format
from htkwrap.measures.settings import BUSSO_BROAD, Reference


def count(utterances, field):
    return Counter(getattr(utterance, field) for utterance in utterances)


def test_real_timit_sample(shared):
    utterances, findings = examine("timit", shared / "corpora/timit_sample", Reference)
    assert (len(utterances), findings.faults, findings.excluded) == (160, [], [])
    assert len(count(utterances, "speaker")) == 16
    assert count(utterances, "gender") == {"female": 80, "male": 80}
    assert {p.label for u in utterances for p in u.phones} <= set(" ".join(BUSSO_BROAD.values()).split())
    sentence = next(u for u in utterances if u.id == "fvmh0/sa1")
    assert sentence.text == "She had your dark suit in greasy wash water all year."
    assert sentence.phones[-1].end == pytest.approx(54682 / 16000, abs=0.02)


def test_real_emodb(shared):
    utterances = read("emodb", shared / "corpora/emodb")
    expected = {"anger": 127, "boredom": 81, "neutral": 79, "happiness": 71, "fear": 69, "sadness": 62}
    assert count(utterances, "emotion") == expected | {"disgust": 46}
    assert count(utterances, "gender") == {"female": 302, "male": 233}
    assert all(u.text and u.agreement >= 0.8 for u in utterances)
    assert [u.id for u in utterances if not u.speech] == ["13a01Wb"]  # its silb file is empty
    first = utterances[0]
    assert (first.id, first.speaker, first.agreement) == ("03a01Fa", "03", 0.9)
    assert " ".join(s.label for s in first.speech) == "der la pen liegt auf dem eis schrank"
    assert first.speech[-1][:2] == (1.404778, 1.84139)


def test_real_ravdess(shared):
    utterances = read("ravdess", shared / "corpora/ravdess")
    others = ["calm", "happiness", "sadness", "anger", "fear", "disgust", "surprise"]
    assert count(utterances, "emotion") == {"neutral": 96} | dict.fromkeys(others, 192)
    assert list(count(utterances, "speaker").values()) == [60] * 24
    assert (utterances[0].speaker, utterances[0].gender) == ("01", "male")


@pytest.mark.parametrize("copy", [{}, {"upper": True}, {"kaggle": True}])
def test_every_copy_of_timit_reads_alike(tmp_path, copy):
    utterances, findings = examine("timit", trees.timit(tmp_path, speakers=4, sentences=2, **copy), Reference)
    assert findings.faults == findings.excluded == []
    speakers = ["faaa0", "faad0", "maab0", "maac0"]
    assert [u.id for u in utterances] == [f"{speaker}/sa{n}" for speaker in speakers for n in (1, 2)]
    assert {u.speaker for u in utterances if u.held_out} == {"faad0"}
    assert all(u.clips[0].path.read_bytes().startswith(b"NIST_1A") for u in utterances)


def test_timit_names_a_bad_phone_file(tmp_path):
    labels = {"dr1-fabc0/sa1.phn": "0 9 h#\n9 s\n", "dr1-fabc0/sx3.phn": "0 9 h#\n"}
    lay(tmp_path, *(f"dr1-fabc0/{stem}.wav" for stem in ("sa1", "sa2", "sx3")), texts=labels)
    utterances, findings = examine("timit", tmp_path, Reference)
    assert "sa1.phn:2" in findings.faults[0]
    assert {u.id: len(u.phones) for u in utterances} == {"fabc0/sa2": 0, "fabc0/sx3": 1}


def test_emodb_passes_over_the_laryngograph_and_counts_strays(tmp_path):
    lay(tmp_path, "e/laryngo/03a01Fa.wav", "e/wav/03a01Fa.wav", "e/wav/._03a01Fa.wav", "e/wav/test.wav")
    (utterance,), findings = examine("emodb", tmp_path)
    assert utterance.clips[0].path.parent.name == "wav"
    assert [item for item, _ in findings.excluded] == ["e/wav/test.wav"]


def test_ravdess_counts_song_and_a_doubled_tree(tmp_path):
    speech, song = "Actor_02/03-01-05-01-02-01-02.wav", "Actor_02/03-02-05-01-02-01-02.wav"
    (utterance,), findings = examine("ravdess", lay(tmp_path, speech, song, f"audio/{speech}"))
    assert (utterance.emotion, utterance.gender, utterance.text[:4]) == ("anger", "female", "Dogs")
    assert [reason for _, reason in findings.excluded] == ["song, not speech", f"a second copy of {speech}"]


def test_linked_folders_are_followed_once(tmp_path):
    lay(tmp_path, "elsewhere/03a01Fa.wav", "corpus/README")
    (tmp_path / "corpus/wav").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "corpus/loop").symlink_to(tmp_path / "corpus")
    utterances, findings = examine("emodb", tmp_path / "corpus")
    assert ([u.id for u in utterances], findings.excluded) == (["03a01Fa"], [])


def test_ema(tmp_path):
    everything = read("ema", trees.ema(tmp_path))
    assert count(everything, "speaker") == {"ab": 280, "jn": 200, "ls": 200}
    assert count(everything, "agreement") == {1: 272, 0.75: 272, None: 136}
    shared, findings = examine("ema", tmp_path, shared_sentences=True)
    assert count(shared, "emotion") == dict.fromkeys(["anger", "happiness", "neutral", "sadness"], 150)
    assert list(count(shared, "text").values()) == [60] * 10
    assert len(findings.excluded) == 80
    (tmp_path / "HumanEval/matched_uid_ab.txt").unlink()
    assert "matched_uid_ab.txt" in faults("ema", tmp_path, shared_sentences=True)


def test_call_centre(tmp_path):
    utterances, findings = examine("csv", trees.ccd(tmp_path), min_agreement=0.75)
    assert count(utterances, "emotion") == {"negative": 48, "neutral": 144}
    assert len(findings.excluded) == 48


def test_iemocap(tmp_path):
    utterances, findings = examine("iemocap", trees.iemocap(tmp_path))
    emotions = ["anger", "happiness", "excitement", "sadness", "neutral", "frustration"]
    assert count(utterances, "emotion") == dict.fromkeys(emotions, 20)
    assert Counter(reason for _, reason in findings.excluded) == {"the raters did not agree": 20}
    man = next(u for u in utterances if u.id == "Ses02F_impro01_M001")
    assert (man.speaker, man.gender, len(man.text.split())) == ("Ses02M", "male", 3)


def test_iemocap_ratings(tmp_path):
    evaluation = """\
[3.1000 - 5.4000]\tSes02F_impro03_M001\tsad\t[2.0000, 2.5000, 1.5000]
C-E1:\tSadness;\t()
C-E2:\tFrustration; Sadness;\t()
C-E4:\tOther;\t(sad, or tired)
C-M1:\tSadness;\t()
A-E3:\tval 2; act 3; dom  2;\t()

[6.0000 - 7.0000]\tSes02F_impro03_F002\texc\t[4.0000, 3.5000, ]
C-E1:\tExcited;\t()
"""
    names = ["Ses02F_impro03_M001.wav", "Ses02F_impro03_F002.wav"]
    woman, man = read("iemocap", lay(tmp_path, *names, texts={"EmoEvaluation/a.txt": evaluation}))
    assert (man.agreement, woman.agreement) == (2 / 3, 1)
    assert [float(man.fields[name]) for name in ("valence", "arousal", "dominance")] == [2, 2.5, 1.5]
    assert (woman.fields["session"], "dominance" in woman.fields) == ("Ses02", False)


def test_the_fields_of_emodb_and_ravdess(tmp_path):
    ratings = "Nr.\tSatz\terkannt\tnatuerlich\n3\t03a01Fa.wav\t90,00\t75,00\n"
    (berlin,) = read("emodb", lay(tmp_path / "e", "03a01Fa.wav", texts={"erkennung.txt": ratings}))
    assert (berlin.agreement, berlin.fields) == (0.9, {"sentence": "a01", "naturalness": "0.75"})
    (ryerson,) = read("ravdess", lay(tmp_path / "r", "03-01-05-02-01-02-07.wav"))
    assert ryerson.fields == {"sentence": "01", "intensity": "2", "repetition": "2"}


def test_smartkom(tmp_path):
    speakers = str(trees.smartkom(tmp_path) / "speakers.csv")
    utterances, findings = examine("smartkom", tmp_path, speakers=speakers, max_emotions=3)
    assert findings.faults == findings.notices == []
    assert Counter(len(u.timeline) for u in utterances) == {1: 112, 2: 32, 3: 16}
    assert [reason for _, reason in findings.excluded] == ["more than 3 emotions in a row"] * 8
    assert count(utterances, "gender") == {"female": 80, "male": 80}
    states = ["neutral", "joy", "anger", "helplessness", "pondering", "surprise", "unidentifiable"]
    assert count((u for u in utterances if len(u.timeline) == 1), "emotion") == dict.fromkeys(states, 16)
    assert all(u.text.split() == [word.label for word in u.speech] for u in utterances)


@pytest.mark.parametrize("anger", ['"Arger/Mi"serfolg', "Ärger/Mißerfolg stark", "Arger/Miserfolg"])
def test_smartkom_states_cover_their_turn(tmp_path, anger):
    partitur = f"""SAM: 1000
        LBD:
        ORT: 0 <"ah>
        ORT: 1 hallo
        TRN: 2000 3999 0,1 001
        TRN: 9000 999 -1 002
        USH: 0 2004 Ratlosigkeit
        USH: 2100 899 Neutral
        USH: 3000 499 Neutral
        USH: 3500 1999 {anger}
        MAU: 2000 499 0 E:
        MAU: 2500 249 1 h
        MAU: 2750 249 1 a"""
    lay(tmp_path, "w001_pkd.wav", "w002_pkd.wav", texts={"par/w001_pk_AAA.par": partitur})
    (turn,), findings = examine("smartkom", tmp_path)
    assert turn.clips[0][1:3] == (2, 6)
    assert turn.timeline == ((0, 1.5, "neutral"), (1.5, 4, "anger"))
    assert (turn.emotion, turn.text, turn.speech) == ("anger", "hallo", ((0.5, 1, "hallo"),))
    assert [item for item, _ in findings.excluded] == ["w001_pk_AAA_002", "w002_pk"]


@pytest.mark.parametrize("format", get_args(Format))
def test_an_empty_folder_is_told_the_layout(tmp_path, format):
    assert import_reader(format).LAYOUT in faults(format, tmp_path, pattern="{speaker}_{emotion}.wav")
