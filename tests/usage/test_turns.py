"""Who speaks when: each turn goes to its own person, or the user is asked. The speech is synthetic."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from own_study import cli
from test_speech import RATE, noise, sentence
from turn_files import by_speaker, cues, elan, rttm, save_tiers

import htkwrap
from htkwrap import HtkwrapError, Model
from htkwrap.formats.elan import format_elan, list_linked_media
from htkwrap.formats.tiers import Turn
from htkwrap.formats.transcripts import Cue, CueLine
from htkwrap.recordings.cues import read_turns_from_cues
from htkwrap.recordings.turn_files import TurnFiles

pytestmark = pytest.mark.usefixtures("one_core")
TURNS = [
    (0.5, 2.0, "Ida", "How was the trip?"),
    (3.0, 4.5, "Max", "Long, and the train was late."),
    (5.5, 7.0, "Ida", "Would you go again?"),
    (8.0, 9.5, "Max", "Yes, but not in winter."),
]


@pytest.fixture(scope="module")
def model(demo):
    return Model.load(demo)


def speak(turns, seconds=10):
    """A track on which a woman speaks Ida's turns, and a man everyone else's."""
    track = 1e-4 * noise(int(seconds * RATE))
    for number, (start, end, who, _) in enumerate(turns):
        words = sentence(number, gender="female" if who == "Ida" else "male")
        first, stop = int(start * RATE), int(end * RATE)
        track[first:stop] += 0.05 * np.resize(words, stop - first)
    return track


@pytest.fixture
def talk(tmp_path):
    soundfile.write(tmp_path / "talk.wav", speak(TURNS), RATE)
    return tmp_path / "talk.wav"


def beside(talk, name, text):
    (path := talk.with_name(name)).write_text(text, "utf-8")
    return path


def read(talk, path, *tiers):
    turns, notes = TurnFiles(path, [talk], tiers).read(talk)[1]
    return sorted(turn[:4] for turn in turns), " ".join(notes)


def speakers_of(texts, chosen=()):
    subtitles = [Cue(Turn(second, second + 1), "", [CueLine("", text)]) for second, text in enumerate(texts)]
    return [turn.speaker for turn in read_turns_from_cues(subtitles, chosen).turns]


NAMES = [
    "Tom Laughlin",
    "Dr. Eva Maria Lund (she/her)",
    "Max van Dam",
    "iPhone von Anna",
    "Music",
    "李明",
    "I",
]


@given(
    st.lists(st.sampled_from(NAMES), min_size=2, max_size=3, unique=True),
    st.sampled_from(["{}: Yes", "[{}]: Yes", "[{}] Yes", "({}) Yes", "- {}: Note: yes"]),
    st.integers(1, 12),
    st.sampled_from(["and so on", "[lacht]", "(laughs)", "the thing is: no"]),
)
def test_any_name_in_any_style_survives_a_cue_without_one(names, style, place, nameless):
    people = (names * 6)[:12]
    texts = [style.format(name) for name in people]
    texts.insert(place, nameless)
    assert speakers_of(texts) == [*people[:place], people[place - 1], *people[place:]]


@pytest.mark.parametrize("word", ["Also: yes", "Frage: wer", "max mustermann: hallo"])
def test_a_rare_word_before_a_colon_is_asked_about(word):
    texts = ["Ida: a", "Max: b.", word, "Ida: c", "Max: d", "Ida: e"]
    name = word.partition(":")[0]
    with pytest.raises(
        HtkwrapError, match=f"'{name}' could be a speaker's name, or part of the words.*--tier"
    ):
        speakers_of(texts)
    assert speakers_of(texts, ["Ida", "Max"])[2] == "Max"
    assert speakers_of(texts, ["Ida", "Max", name])[2] == name


def test_sounds_and_phrases_make_no_people():
    assert speakers_of(["Ida: a", "[Laughter] yes", "Max: b", "[Laughter] no", "Ida: c", "Max: d"]) == [
        *("Ida", "Ida", "Max", "Max", "Ida", "Max")
    ]
    assert speakers_of(["Well", "Also: yes", "[Music] la la", "I said: no", "[Music] la"]) == [""] * 5


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Anna: a", "b", "Ben: c", "d"], "Anna Anna Ben Ben"),
        (["Title", "(Anna) a", "(Ben) b", "(Anna) c", "(Ben) d"], " Anna Ben Anna Ben"),
        (
            ["Anna:a", "Ben:b", "Anna:at 10:30", "[laughs] Ben: d", "Anna (laughing): e"],
            "Anna Ben Anna Ben Anna",
        ),
        (
            ["\u3010田中\u3011a", "\u3010佐藤\u3011b", "\u3010田中\u3011c", "\u3010佐藤\u3011d"],
            "田中 佐藤 田中 佐藤",
        ),
        (["Well", "Right: it was long.", "and late"], "  "),
    ],
)
def test_typed_names(texts, expected):
    assert " ".join(speakers_of(texts)) == expected


@pytest.mark.parametrize(
    "texts",
    [
        ["Hello.", "Interviewer: a", "Maria: b", "c"],
        ["I: a", "B: b", "I: c", "Das Problem: d", "B: e"],
        ["Meine Frage: a", "b", "c"],
        ["(Anna) a", "(Ben) b", "(laughs) c", "(Anna) d", "(Ben) e", "(laughs) f"],
    ],
)
def test_typed_names_that_are_doubtful(texts):
    with pytest.raises(HtkwrapError, match="could be a speaker's name"):
        speakers_of(texts)


def test_rolling_captions_say_each_word_once(talk):
    rolling = [(0, 1, "", "How was"), (1, 2, "", "How was\nthe trip"), (2, 3, "", "the trip\nto Rome")]
    turns, _ = read(talk, beside(talk, "talk.vtt", cues(rolling, "{text}")))
    assert [turn[3] for turn in turns] == ["How was", "the trip", "to Rome"]


@pytest.mark.parametrize(
    "names", [("Teacher", "Child (Ben)", "Child (Carl)"), ("Speaker", "Listener", "Anna (interviewer)")]
)
def test_tiers_that_take_turns_are_all_people(talk, names):
    tiers = {name: [(*turn[:2], "s01")] for name, turn in zip(names, TURNS, strict=False)}
    save_tiers(path := talk.with_suffix(".TextGrid"), tiers)
    turns, notes = read(talk, path)
    assert len({turn[2] for turn in turns}) == 3 and not notes


def test_an_annotation_between_the_turns_is_asked_about(talk):
    save_tiers(path := talk.with_suffix(".TextGrid"), by_speaker(TURNS) | {"Question": [(2.2, 2.8, "Why?")]})
    with pytest.raises(HtkwrapError, match="'Question' is named like an annotation"):
        read(talk, path)


@pytest.mark.parametrize("numbers_channels", [False, True])
def test_one_name_for_both_sides_of_a_call_loses_neither(model, talk, numbers_channels):
    soundfile.write(talk, np.column_stack([speak(TURNS[::2]), speak(TURNS[1::2])]), RATE)
    lines = rttm([(start, end, "spk0", "") for start, end, *_ in TURNS]).splitlines(keepends=True)
    if numbers_channels:
        lines[1::2] = [line.replace("talk 1", "talk 2") for line in lines[1::2]]
    rows = model.predict(talk, turns=beside(talk, "talk.rttm", "".join(lines))).query("task == 'four'")
    assert rows["channel"].tolist() == [1, 2, 1, 2] and rows["probability"].notna().all()


def test_a_namesakes_turns_are_refused(model, talk):
    (other := talk.parent / "p2").mkdir()
    soundfile.write(other / "talk.wav", speak(TURNS, 12), RATE)
    with pytest.raises(HtkwrapError, match="has another length"):
        model.predict(talk, turns=beside(other / "talk.wav", "talk.vtt", cues(TURNS, "{who}: {text}")))
    table = beside(talk, "all.csv", "interview,start,end,speaker\ntalk,0,1,A\nother,1,2,B\n")
    with pytest.raises(HtkwrapError, match="'interview' seems to name recordings"):
        model.predict(talk, turns=table)


def test_long_music_is_named_as_unused(talk):
    path = beside(
        talk, "talk.vtt", cues([*TURNS[:2], (4.6, 9.9, "", "")], "{who}: {text}").replace("\n: ", "\n[Music]")
    )
    turns, notes = read(talk, path)
    assert turns == TURNS[:2]
    assert "only a sound: [Music] in line 12" in notes


def test_one_files_answer_leaves_the_others_people_alone(model, talk):
    shutil.copy(talk, talk.with_name("other.wav"))
    doubtful = [*TURNS, (9.5, 9.9, "Also", "no")]
    beside(talk, "talk.vtt", cues(doubtful, "{who}: {text}"))
    beside(talk, "other.vtt", cues(TURNS, "{who}: {text}").replace("Max", "Ole"))
    assert "--tier" in model.predict(talk.parent, turns=talk.parent)["problem"].dropna().item()
    rows = model.predict(talk.parent, turns=talk.parent, tiers=["Ida", "Max"])
    assert set(rows["speaker"]) == {"Ida", "Max", "Ole"}


@pytest.mark.parametrize("participants", [("Ida", ""), ("", ""), ("P1", "P1")])
def test_no_elan_tier_vanishes_for_its_participant(talk, participants):
    text = format_elan(by_speaker(TURNS), talk, "./talk.wav")
    for name, participant in zip(("Ida", "Max"), participants, strict=True):
        text = text.replace(f'TIER_ID="{name}"', f'TIER_ID="{name}" PARTICIPANT="{participant}"')
    path, tiers = beside(talk, "talk.eaf", text), []
    if participants == ("P1", "P1"):
        with pytest.raises(HtkwrapError, match="has the same participant"):
            read(talk, path)
        tiers = ["Ida", "Max"]
    assert read(talk, path, *tiers) == (TURNS, "")


@pytest.mark.parametrize("annotation", ["MAU", "Ida-Hand", "Wortart"])
def test_a_tier_within_anothers_time_is_asked_about(talk, annotation):
    save_tiers(path := talk.with_suffix(".TextGrid"), by_speaker(TURNS) | {annotation: [(0.6, 1.5, "h")]})
    with pytest.raises(HtkwrapError, match=f"'{annotation}' lies within the time of 'Ida'.*--tier"):
        read(talk, path)
    turns, notes = read(talk, path, "Ida", "Max")
    assert turns == TURNS
    assert f"Tiers not used: {annotation}." in notes
    with pytest.raises(HtkwrapError, match="Did you mean 'Max'"):
        read(talk, path, "Ida", "Maxx")


def test_the_command_takes_tiers_and_a_device(demo, talk):
    save_tiers(path := talk.with_suffix(".TextGrid"), by_speaker(TURNS))
    command = ["predict", demo, talk, "--jobs", 1, "--tier", "Max"]
    printed = cli(*command, "--turns", path, "--device", "cpu").out
    assert ",Max," in printed and ",Ida," not in printed
    assert "give their file with --turns" in cli(*command).error
    assert "no device 'gpu'" in cli(*command, "--turns", path, "--device", "gpu").error


def test_an_export_serves_as_turns(demo, talk):
    turns = beside(talk, "turns.vtt", cues(TURNS, "{who}: {text}"))
    cli(
        "predict", demo, talk, "--turns", turns, "--format", "elan", "--out", talk.parent / "out", "--jobs", 1
    )
    assert read(talk, talk.parent / "out/talk.eaf")[0] == TURNS


def test_elan_is_given_the_path_as_it_is(tmp_path):
    audio = tmp_path / "Gespräch 1" / "100% wahr.wav"
    (path := tmp_path / "a.eaf").write_text(
        format_elan({}, audio, "./Gespr%C3%A4ch%201/100%25%20wahr.wav"), "utf-8"
    )
    assert f'MEDIA_URL="file://{audio}"' in path.read_text("utf-8")
    assert set(list_linked_media(path)) == {audio}


def test_another_recordings_turns_are_refused_until_renamed(model, talk):
    other = shutil.copy(talk, talk.with_name("monday.wav"))
    files = {
        "a.rttm": rttm(TURNS, "tuesday"),
        "a.eaf": format_elan(by_speaker(TURNS), talk.with_name("tuesday.wav"), "./tuesday.wav"),
        "monday.vtt": cues(TURNS, "{who}: {text}"),
    }
    for name, text in files.items():
        path = beside(talk, name, text)
        with pytest.raises(HtkwrapError, match=r"holds the turns of (tuesday|monday).*call the file talk\."):
            model.predict(talk, turns=path)
        assert len(read(talk, path.rename(path.with_stem("talk")))[0]) == 4
    assert len(read(other, beside(talk, "b.rttm", rttm(TURNS, "waveform")))[0]) == 4
    late = [(start + 60, end + 60, who, text) for start, end, who, text in TURNS]
    with pytest.raises(HtkwrapError, match="another recording"):
        model.predict(talk, turns=beside(talk, "c.vtt", cues(late, "{who}: {text}")))


def test_a_folder_may_hold_one_rttm_for_all(model, talk):
    shutil.copy(talk, talk.with_name("other.wav"))
    beside(talk, "all.rttm", rttm(TURNS, "talk") + rttm(TURNS[:1], "other"))
    summary = model.summarise(talk.parent, turns=talk.parent)[1]
    assert summary["seconds"].tolist() == [1.5, 3, 3]


def test_a_folder_of_elan_files_with_time_origins(model, talk):
    shutil.copy(talk, talk.with_name("other.wav"))
    for name, origin in (("talk", 250), ("other", 400)):
        media = f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///{name}.mp3" TIME_ORIGIN="{origin}"/>'
        header = f'<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///camera.mp4"/>{media}</HEADER><TIME_ORDER>'
        beside(talk, f"{name}.eaf", elan(TURNS).replace("<TIME_ORDER>", header))
    rows = model.predict(talk.parent, turns=talk.parent)
    assert rows.groupby("file")["start"].min().tolist() == [0.9, 0.75]


@pytest.mark.parametrize("names", [("Ida", "Max", "Ole"), ("", "", "")])
def test_two_people_may_share_a_side_of_a_call(model, talk, names):
    turns = [(0.5, 2, names[0], "a b"), (3, 4.5, names[1], "c d"), (5.5, 7, names[2], "e f")]
    near, far = speak(turns[:2]), 0.1 * speak([turns[2], (7.5, 9.9, "", "")])
    soundfile.write(talk, np.column_stack([near, far + 0.01 * near]), RATE)
    for count in (3, 2):
        path = beside(talk, "talk.vtt", cues(turns[:count], "<v {who}>{text}" if names[0] else "{text}"))
        rows = model.predict(talk, turns=path).query("task == 'four'")
        assert rows["channel"].tolist() == [1, 1, 2][:count]
        assert not rows["overlap"].any()


@pytest.mark.parametrize("run", ["demo", "demo_sequence"])
def test_marked_speech_is_speech_unless_it_is_silent(run, request, talk):
    """The detector is never convinced by a fifth of a second, nor by a hum."""
    turns = [(0.5, 0.7, "Ida", ""), (3, 3.3, "Max", ""), (6, 7, "Ole", ""), (8, 9, "Nobody Here", "")]
    track = speak(turns[:2])
    track[6 * RATE : 7 * RATE] += 0.02 * np.sin(2 * np.pi * 140 * np.arange(RATE) / RATE)
    soundfile.write(talk, track, RATE)
    table = beside(
        talk, "talk.csv", pd.DataFrame(turns, columns=["start", "end", "speaker", "text"]).to_csv(index=False)
    )
    summary = Model.load(request.getfixturevalue(run)).summarise(talk, turns=table)[1]
    assert summary["seconds"].tolist() == pytest.approx([0.2, 0.3, 1, 0], abs=0.03)
    assert summary["unused"].tolist() == [0, 0, 0, 1]


def test_a_timed_row_is_marked_speech_too(model, talk):
    rows = model.predict(pd.DataFrame({"path": talk, "start": [0.8, 2.2], "end": [1.0, 2.8]}))
    assert (rows.query("task == 'four'")["predicted"] == "no_speech").tolist() == [False, True]


def test_a_long_turn_is_covered_but_for_its_long_silences(model, talk):
    soundfile.write(talk, speak([*TURNS, (15, 17, "Max", "")], 18), RATE)
    rows = model.predict(talk, turns=beside(talk, "talk.rttm", rttm([(0, 18, "Ida", "")]))).query(
        "task == 'four'"
    )
    assert rows["start"].tolist()[:4] == [0, *rows["end"][:3]]
    assert rows["end"].tolist()[3:] == pytest.approx([9.7, 18], abs=0.2)
    assert rows["start"].iloc[-1] == pytest.approx(14.8, abs=0.2)


def test_touching_cues_give_the_rows_of_their_sentences(model, talk):
    words = [
        (first, last, who, word)
        for start, end, who, text in TURNS
        for edges in [np.linspace(start, end, 1 + len(text.split()))]
        for first, last, word in zip(edges, edges[1:], text.split(), strict=False)
    ]
    tables = [
        model.predict(talk, turns=beside(talk, "talk.vtt", cues(turns, "{who}: {text}")))
        for turns in (words, TURNS)
    ]
    pd.testing.assert_frame_equal(*tables)


def test_someone_who_is_never_heard_alone_gets_only_their_time(model, talk):
    turns = beside(talk, "talk.rttm", rttm([*TURNS, (3.4, 4, "Ole", ""), (8.5, 9, "Ole", "")]))
    rows, summary = model.summarise(talk, turns=turns)
    assert (rows["masked"] == (rows["speaker"] == "Ole")).all()
    people = summary.set_index("speaker").drop(columns="file")
    counts = {"seconds", "overlap_seconds", "unfamiliar_seconds", "stretches", "unused"}
    assert set(people.loc["Ole"].dropna().index) == counts
    assert people.loc["Ole", "seconds"] == pytest.approx(1.1)
    assert people.loc["Max"].drop("pause_mean_s").notna().all()


def test_a_roles_name_is_not_enrolled_for_several_recordings(model, talk):
    shutil.copy(talk, talk.with_name("other.wav"))
    turns = [(start, end, who.replace("Max", "Participant"), text) for start, end, who, text in TURNS]
    path = beside(talk, "all.rttm", rttm(turns, "talk") + rttm(turns, "other"))
    (elsewhere := talk.parent / "neutral").mkdir()
    soundfile.write(elsewhere / "a.wav", 0.05 * sentence(7), RATE)
    recordings = [talk, talk.with_name("other.wav")]
    apart = pd.DataFrame({"path": [elsewhere / "a.wav"], "speaker": "Participant"})
    with pytest.raises(HtkwrapError, match="'Participant' speaks in 2 recordings"):
        model.predict(recordings, turns=path, enrol=apart)
    within = pd.DataFrame({"path": [talk], "speaker": "Participant", "start": 3, "end": 4.5})
    for audio, enrolment in ((recordings, within), (talk, apart)):
        rows = model.predict(audio, turns=path, enrol=enrolment)
        assert (rows["enrolled"] == ((rows["speaker"] == "Participant") & (rows["file"] == str(talk)))).all()


PAIR = [3.4, 5.2]
CASES = {
    "cues_same_times/talk.vtt": dict(zip(["S00", "S01"], PAIR, strict=True)),
    "elan_participant_blank/talk.eaf": {"CHI": 3.4, "FA1": 5.2},
    "meet_dash_line/talk.srt": {"Ida Berg": 6.2, "Max Dam": 7.8},
    "name_like_a_sound/talk.vtt": {"Ida Berg": 3.4, "Tom Laughlin": 5.2},
    "name_like_a_sound/colon.vtt,Ida Berg,Max": {"Ida Berg": 3.4, "Max": 5.2},
    "name_lower_or_long/zoom.vtt": {"Ida Berg": 3.4, "Dr. Eva Maria Lund (she/her)": 5.2},
    "name_lower_or_long/once.srt": {"Ida Berg": 3.4, "Max van Dam": 2.6, "Dr. Eva Maria Lund (she/her)": 2.6},
    "round_name_inline/named.srt": {"Anna": 3.4, "Ben": 5.2},
    "round_name_inline/talk.srt": {"speaker 0": 3.4, "speaker 1": 5.2},
    "short_cues_lose_speech/words.vtt": {"Ida": 3.4, "Max": 5.2},
    "sound_as_speaker/talk.srt": {"Ida": 3.4, "Max": 5.2},
    "speaker_in_cue_id/talk.vtt": {"Speaker 1": 3.4, "Speaker 2": 5.2},
    "tier_named_speaker/talk.TextGrid": {"Speaker": 8.6},
    "tiers_not_people/gestures.eaf,A-Spch,B-Spch": {"A-Spch": 3.4, "B-Spch": 5.2},
    "tiers_not_people/webmaus.TextGrid,ORT": {"": 8.6},
    "tiers_not_people/ipu.TextGrid,Transcription": {"": 8.6},
    "tiers_not_people/webmaus.TextGrid": {"": 8.6},
    "tiers_not_people/ipu.TextGrid": {"": 8.6},
    "zoom_folder/.": {"Ida Berg": 3.4, "Max Dam": 5.2},
}
QUESTIONS = {
    "cloud_json/assemblyai.json": "export SRT or WebVTT",
    "cloud_json/aws.json": "export SRT or WebVTT",
    "cloud_json/deepgram.json": "export SRT or WebVTT",
    "name_like_a_sound/colon.vtt": "'Also' could be",
    "table_in_ms/talk.csv": "milliseconds",
    "text_transcripts/f4.txt": "Export the transcript",
    "text_transcripts/talk.cha": "into ELAN",
    "tiers_not_people/gestures.eaf": "--tier",
}


def summarise_case(model, shared, case):
    name, *tiers = case.split(",")
    (audio,) = (shared / "cases/turns" / name.partition("/")[0]).glob("*.opus")
    return model.summarise(audio, turns=shared / "cases/turns" / name, tiers=tiers)


@pytest.mark.parametrize("case", CASES)
def test_real_programs_files(model, shared, case):
    rows, summary = summarise_case(model, shared, case)
    assert dict(zip(summary["speaker"], summary["seconds"], strict=True)) == pytest.approx(
        CASES[case], abs=0.05
    )
    words = " ".join(rows.query("task == 'four'")["text"]).replace(" [lacht]", "").replace(" Also:", "")
    assert words == " ".join(turn[3] for turn in TURNS)
    assert not rows["overlap"].any()


@pytest.mark.parametrize("case", QUESTIONS)
def test_real_programs_files_that_need_an_answer(model, shared, case):
    with pytest.raises(HtkwrapError, match=QUESTIONS[case]):
        summarise_case(model, shared, case)


def test_zooms_video_finds_its_transcript(model, shared, tmp_path):
    folder = shared / "cases/turns/zoom_folder"
    (audio,) = folder.glob("*.opus")
    video = shutil.copy(audio, tmp_path / f"{audio.stem}_1920x1080.opus")
    assert set(model.predict(video, turns=folder)["speaker"]) == {"Ida Berg", "Max Dam"}


@pytest.mark.parametrize(
    ("name", "praats_pauses"), [("gap/group2", 24.3), ("sarawak/SM_MF_LASTIK_001", 10.0)]
)
def test_real_conversations_keep_their_marked_time_and_their_pauses(model, shared, name, praats_pauses):
    """Praat's pauses a minute are those of benchmarks/voice.py."""
    path = shared / f"corpora/conversations/{name}.rttm"
    marked = pd.read_csv(path, sep=" ", header=None).groupby(7)[4].sum()
    summary = (
        htkwrap.Model(systems=model.systems, rate=RATE, telephone=True)
        .summarise(path.with_suffix(".opus"), turns=path)[1]
        .set_index("speaker")
    )
    assert summary["seconds"].to_dict() == pytest.approx(marked.to_dict(), rel=0.01)
    pauses = np.average(summary["pauses_per_minute"], weights=summary["seconds"])
    assert pauses == pytest.approx(praats_pauses, rel=0.25)
