"""From an interview to a table for each person, and corrections back. The speech is synthetic."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from interview import NAMES, RATE, Interview, export_tiers, train_on_others
from own_study import cli
from praatio import textgrid
from turn_files import cues, rttm, written

import htkwrap
from htkwrap import HtkwrapError, Model
from htkwrap.recordings.acoustics import MEASURES
from htkwrap.recordings.turn_files import TurnFiles
from htkwrap.recordings.turns import share_out_words

pytestmark = pytest.mark.usefixtures("one_core")
SAVINGS = {
    "with a mark and Windows' line ends": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "as UTF-16": lambda text: text.encode("utf-16"),
    "without its last line end": lambda text: text.rstrip().encode(),
    "with blanks after each line, and double spacing": lambda text: text.replace("\n", " \n\n").encode(),
}


@pytest.fixture(scope="module")
def data(own_cache):
    return htkwrap.load("csv", "demo_emotions")


@pytest.fixture(scope="module")
def ready(data, tmp_path_factory):
    return train_on_others(data, tmp_path_factory.mktemp("ready"))


@pytest.fixture
def talk(data, tmp_path):
    return Interview(data, tmp_path / "audio", 4)


def test_every_format_however_saved_gives_the_same_turns(talk, tmp_path):
    for name, text in written(talk.turns, tmp_path).items():
        expected = [
            (round(start, 3), round(end, 3), who, words * ("rttm" not in name), "")
            for start, end, who, words in talk.turns
        ]
        for how, saved in SAVINGS.items():
            if not (name.endswith("eaf") and "UTF-16" in how):  # ELAN always writes UTF-8
                (path := tmp_path / name.upper()).write_bytes(saved(text))
                turns = TurnFiles(path, [talk.audio]).read(talk.audio)[1].turns
                found = [
                    (round(each.start, 3), round(each.end, 3), *each[2:4], each.problem) for each in turns
                ]
                assert sorted(found) == expected, (name, how)


@pytest.mark.parametrize("model", ["ready", "demo_sequence"])
def test_and_so_the_same_rows(model, request, talk, tmp_path):
    model, tables = Model.load(request.getfixturevalue(model)), []
    for name, text in written(talk.turns, tmp_path).items():
        (tmp_path / name).write_text(text, "utf-8")
        tables.append(model.predict(talk.audio, turns=tmp_path / name))
    for table in tables[1:]:
        pd.testing.assert_frame_equal(
            table.drop(columns=["text", "text_guessed"], errors="ignore"), tables[0]
        )
    for row in tables[1].itertuples():
        assert any(
            who == row.speaker and start - 1e-3 <= row.start < row.end <= end + 1e-3
            for start, end, who, _ in talk.turns
        )
    assert not tables[0]["overlap"].any()


def test_turns_are_classified_as_single_files_are(ready, data, tmp_path):
    talk = Interview(data, tmp_path, 20)
    alone = htkwrap.predict(ready, talk.items).query("task == 'four'")["predicted"]
    joined = htkwrap.predict(ready, talk.audio, turns=talk.rttm).query("task == 'four'")["predicted"]
    accuracies = [np.mean(each.to_numpy() == talk.items["emotion"]) for each in (alone, joined)]
    assert accuracies[0] > 0.5 and accuracies[1] >= accuracies[0] - 0.03


def test_long_overlapped_empty_and_faulty_turns(ready, talk, tmp_path):
    end, words = talk.turns[-1][1], " ".join(f"w{n}" for n in range(40))
    turns = [
        (0, end + 0.5, "A", words),
        (1, 2, "B", "yes"),
        (3, 3, "B", "none"),
        (end + 9, end + 12, "B", "late"),
    ]
    (path := tmp_path / "talk.vtt").write_text(
        cues(turns, "{who}: {text}") + "00:xx --> 00:05.000\nB: broken\n"
    )
    rows = htkwrap.predict(ready, talk.audio, turns=path)
    assert sorted(rows.dropna(subset="problem")["text"]) == ["broken", "late", "none"]
    long = rows.query("speaker == 'A' and task == 'four'")
    assert len(long) > 2 and (long["end"] - long["start"]).max() <= 5 and " ".join(long["text"]) == words
    assert long["overlap"].tolist() == [True] + [False] * (len(long) - 1)
    assert rows.query("text == 'yes'")["overlap"].all()


@given(st.text("ab 語", max_size=40), st.lists(st.floats(0.1, 5), min_size=1, max_size=5))
def test_dividing_loses_no_word(text, seconds):
    assert "".join(share_out_words(text, np.array(seconds))).replace(" ", "") == text.replace(" ", "")


def test_a_cue_without_a_name_goes_on_with_its_speaker(talk, tmp_path):
    lines = ["Speaker 1: Well", "the thing is: no", "[Laughter]", "Dr. Lee: So", "Speaker 1: 5"]
    turns = [(n, n + 1, "", line) for n, line in enumerate(lines)]
    (path := tmp_path / "talk.srt").write_text(cues(turns, "{text}", mark=",", head=""))
    found = TurnFiles(path, [talk.audio]).read(talk.audio)[1].turns
    assert [each.speaker for each in found] == ["Speaker 1"] * 3 + ["Dr. Lee", "Speaker 1"]
    assert [each.text for each in found] == ["Well", "the thing is: no", "[Laughter]", "So", "5"]


def test_a_folder_of_turns_and_a_recording_without_any(ready, talk, tmp_path):
    other = shutil.copy(talk.audio, talk.audio.with_name("other.wav"))
    (tmp_path / "turns").mkdir()
    (tmp_path / "turns/Talk.transcript.vtt").write_text(cues(talk.turns, "{who}: {text}"), "utf-8")
    rows = htkwrap.predict(ready, talk.audio.parent, turns=tmp_path / "turns").set_index("file")
    assert "has no turns for it" in rows.loc[str(other), "problem"] and len(rows.loc[str(talk.audio)]) == 24
    with pytest.raises(HtkwrapError, match="Give --turns a folder"):
        htkwrap.predict(ready, talk.audio.parent, turns=tmp_path / "turns/Talk.transcript.vtt")
    with pytest.raises(HtkwrapError, match="give it with --turns"):
        htkwrap.predict(ready, [talk.audio, talk.rttm])


def test_in_a_call_each_speaker_is_heard_on_their_own_side(ready, talk):
    sides = np.concatenate([np.outer(wave, [n % 2, 1 - n % 2]) for n, wave in enumerate(talk.waves)])
    soundfile.write(talk.audio, sides + np.random.default_rng(0).normal(0, 1e-4, sides.shape), RATE)
    rows = htkwrap.predict(ready, talk.audio, turns=talk.rttm)
    assert (
        set(zip(rows["speaker"], rows["channel"], strict=True)) == {("Zoë", 2), ("Ben", 1)}
        and len(rows) == 24
    )


def table_of(talk):
    rows = pd.DataFrame(talk.turns, columns=["Start time", "End time", "Participant", "Transcript"])
    rows = rows.assign(**{"File name": "talk.wav", "Question": [1] * 4 + [2] * 4, "Task": "=read"})
    rows.to_csv(path := talk.audio.with_name("rows.csv"), index=False)
    return path


def test_a_tables_headings_are_understood_and_its_columns_kept(ready, talk):
    with (path := table_of(talk)).open("a") as file:
        file.write("1.5,1.5,Ben,,talk.wav,2,\n")
    rows = htkwrap.predict(ready, path)
    assert rows["problem"].notna().tolist() == [False] * 24 + [True] and rows["start"].iloc[-1] == 1.5
    first = rows.iloc[0]
    assert (first["speaker"], first["task"], first["Question"], first["own_Task"]) == (
        "Zoë",
        "four",
        "1",
        "=read",
    )


@pytest.mark.parametrize("model", ["ready", "demo_sequence"])
def test_the_summary_adds_up_the_rows(model, request, talk, tmp_path):
    arguments = [
        "predict",
        request.getfixturevalue(model),
        talk.audio,
        "--turns",
        table_of(talk),
        "--jobs",
        1,
    ]
    assert not cli(
        *arguments, "--out", tmp_path / "rows.csv", "--summary", tmp_path / "s.csv", "--by", "question"
    ).error
    rows, summary = (pd.read_csv(tmp_path / name) for name in ("rows.csv", "s.csv"))
    assert list(summary.select_dtypes(exclude="number")) == ["file", "speaker"] and len(summary) == 4
    summary, rows = (
        summary.set_index(["speaker", "Question"]),
        rows.assign(seconds=rows["end"] - rows["start"]),
    )
    own = rows.query("speaker == 'Ben' and Question == 1")
    classes, arousal = (
        (own.query("task == 'four'"), own.query("task == 'arousal'")["value"])
        if "task" in own
        else (own, own["arousal"])
    )
    line, label = summary.loc["Ben", 1], classes["predicted" if "task" in own else "label"]
    assert line["seconds"] == pytest.approx(classes["seconds"].sum(), abs=1e-3)
    assert line[f"share_{label.iloc[0]}"] == pytest.approx(
        classes["seconds"][label == label.iloc[0]].sum() / line["seconds"], abs=1e-3
    )
    assert line["arousal"] == pytest.approx(np.average(arousal, weights=classes["seconds"]), abs=1e-3)
    assert summary.filter(regex="^share_").sum(axis=1).tolist() == pytest.approx([1] * 4, abs=1e-3)
    assert (summary.loc["Zoë", "f0_median_hz"] > summary.loc["Ben", "f0_median_hz"]).all()
    assert (
        "no table or turns have this column"
        in cli(*arguments, "--summary", tmp_path / "t.csv", "--by", "age").error
    )


def test_several_people_are_enrolled_and_measured_against_their_own_neutral_speech(
    ready, data, talk, tmp_path
):
    neutral = data[(data["emotion"] == "neutral") & np.isin(data["speaker"], list(NAMES))].to_frame()
    neutral = neutral[["path", "speaker"]].replace({"speaker": NAMES})
    model = Model.load(ready)
    rows, summary = model.summarise(talk.audio, turns=talk.rttm, enrol=neutral)
    baseline = model.summarise(neutral)[1].groupby("speaker")["f0_median_hz"].median()
    summary = summary.set_index("speaker")
    assert (summary["f0_median_hz"] - summary["f0_median_hz_change"]).to_dict() == pytest.approx(
        baseline.to_dict(), rel=0.05
    )
    assert {f"{name}_change" for name in (*MEASURES, "arousal", "valence")} <= set(summary)

    only = model.predict(
        talk.audio, turns=talk.rttm, enrol=neutral.query("speaker == 'Ben'").assign(speaker="ben")
    )
    plain = model.predict(talk.audio, turns=talk.rttm)
    for name, expected in (("Ben", rows), ("Zoë", plain)):
        own = only["speaker"] == name
        assert only["probability"][own].equals(expected["probability"][own])
    with pytest.raises(HtkwrapError, match="is for one speaker"):
        model.predict(talk.audio, turns=talk.rttm, enrol=neutral["path"][0])


def test_a_pause_is_a_silence_in_which_nobody_else_speaks(ready, talk):
    gap, edges = np.zeros(RATE), np.cumsum([0, *(len(wave) / RATE + 1 for wave in talk.waves[:4])])
    soundfile.write(
        talk.audio, np.concatenate([part for wave in talk.waves[:4] for part in (wave, gap)]), RATE
    )
    talk.rttm.write_text(rttm([(edges[n], edges[n + 1] - 1, who, "") for n, who in enumerate("AABA")]))
    summary = Model.load(ready).summarise(talk.audio, turns=talk.rttm)[1].set_index("speaker")
    assert 1 < summary.loc["A", "pause_mean_s"] < 1.7 and summary.loc["B", "pauses_per_minute"] == 0


def test_the_measures_agree_with_praats(ready, shared):
    parselmouth = pytest.importorskip("parselmouth")
    files, call, theirs = (
        sorted((shared / "corpora/emodb/wav").glob("*.wav"))[3::25],
        parselmouth.praat.call,
        [],
    )
    for sound in (parselmouth.Sound(str(file)) for file in files):
        pulses, limits = call(sound, "To PointProcess (periodic, cc)", 65, 650), (0, 0, 0.0001, 0.02, 1.3)
        theirs.append(
            {
                "f0_median_hz": call(sound.to_pitch(0.01, 65, 650), "Get quantile", 0, 0, 0.5, "Hertz"),
                "jitter_percent": 100 * call(pulses, "Get jitter (local)", *limits),
                "shimmer_percent": 100 * call([sound, pulses], "Get shimmer (local)", *limits, 1.6),
                "hnr_db": call(sound.to_harmonicity_cc(minimum_pitch=65), "Get mean", 0, 0),
            }
        )
    praat = pd.DataFrame(theirs)
    ours = Model.load(ready).summarise(files)[1][list(praat)]
    assert ours.corrwith(praat).min() > 0.8
    assert (ours / praat).median()[:3].tolist() == pytest.approx([1, 1, 1], abs=0.12)


@pytest.mark.parametrize("format", ["textgrid", "elan"])
def test_the_round_trip(format, ready, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    talk = Interview(data, tmp_path / "audio", 20)
    (tmp_path / "talk.vtt").write_text(cues(talk.turns, "{who}: {text}"), "utf-8")
    assert not export_tiers(ready, "audio", "talk.vtt", "fixed", format).error
    (path,) = Path("fixed").iterdir()
    truth = {
        round(turn[0], 3): emotion for turn, emotion in zip(talk.turns, talk.items["emotion"], strict=True)
    }
    if format == "textgrid":
        grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False)
        for name in (name for name in grid.tierNames if name.startswith("four")):
            entries = [
                (start, end, f" {truth[round(start, 3)].title()}")
                for start, end, _ in grid.getTier(name).entries
            ]
            grid.replaceTier(name, grid.getTier(name).new(entries=entries))
        grid.save(str(path), "short_textgrid", includeBlankSpaces=True)
        path.write_bytes(
            path.read_text("utf-8").encode("utf-16")
        )  # as Praat saves any text that is not ASCII
    else:
        path.write_text(path.read_text("utf-8").replace("?<", "<").replace(">anger<", ">rage<", 1), "utf-8")

    assert "40 items" in cli("new", "mine", "--corpus", "fixed", "--from", ready).out
    assert not cli("run", "mine.yaml", "--engine", "builtin", "--jobs", 1).error
    rows = pd.read_csv("runs/mine/predictions.csv")
    assert (
        set(rows["system"]) == {"ready", "adapted"}
        and (rows["fold"] == rows["speaker"]).all()
        and len(rows) == 80
    )
    assert (
        format == "elan"
        or rows.query("system == 'ready'")["truth"].value_counts().to_dict()
        == pd.Series(truth).value_counts().to_dict()
    )
    assert "That favours it" in Path("runs/mine/report.html").read_text("utf-8")
    assert "arousal" in Model.load("runs/mine").summarise("audio", turns="talk.vtt")[1]


def test_corrections_adapt_the_shipped_model_by_default(ready, talk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export_tiers(ready, talk.audio, talk.rttm, "audio")
    assert not cli("new", "mine", "--corpus", "audio").error
    assert Path("mine.yaml").read_text().count("saved: models/general") == 2


def test_real_files_of_turns(demo, shared):
    case = shared / "cases/predict_turns"
    rows = htkwrap.predict(demo, case / "empty_row.csv")
    assert rows["problem"].notna().sum() == 1 and len(rows.query("task == 'four'")) == 2
    assert (
        len(htkwrap.predict(demo, case / "talk.opus", turns=case / "talk.rttm").query("task == 'four'")) == 2
    )
    listed = pd.read_csv(shared / "corpora/multicast/files.csv", index_col="path")["speaker"]
    for path in (shared / "corpora/multicast").glob("*/*.eaf"):
        audio = path.with_suffix(".opus")
        turns = TurnFiles(path, [audio]).read(audio)[1].turns
        assert {each.speaker for each in turns} == {listed[f"{path.parent.name}/{audio.name}"]}
        assert np.mean([" " in each.text for each in turns]) > 0.7


def test_an_array_takes_turns(demo, tmp_path):
    samples = htkwrap.load("csv", "demo_emotions").waveform(0)
    (tmp_path / "turns.csv").write_text(f"start,end,speaker\n0,{len(samples) / 16000},anna\n")
    rows = htkwrap.predict(demo, np.tile(samples, 2), rate=16000, turns=tmp_path / "turns.csv")
    assert set(rows["speaker"]) == {"anna"}
    assert rows["probability"].notna().all()


def test_a_tier_of_comments_on_top_is_not_the_labels(shared):
    data = htkwrap.load("timelines", shared / "cases/comment_tier_first/corrected")
    assert (len(data), len(set(data["emotion"])), len(set(data["speaker"]))) == (4, 2, 2)
