"""Timelines through other speakers' turns, pauses and noise."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from running import outcome_of, scores_of, study_of
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge

import htkwrap
from htkwrap.audio import Clip
from htkwrap.classifiers import standard
from htkwrap.classifiers.examples import Examples
from htkwrap.data.dataset import load
from htkwrap.data.splicing import Conditions, Splicing, find_loud_part, join_rows, splice, splice_with_pauses
from htkwrap.data.turns import spans_to_times, survey_clips
from htkwrap.model.model import Model
from htkwrap.sequence import system
from htkwrap.sequence.recogniser import SequenceRecogniser

RATE = 16000
QUICK = {"model": {"mixtures": 1, "passes": 1}, "decoding": {"penalty": -100, "bigram_weight": 0}}
SECOND_PASS = {"measures": ["prosodic", "frames"], "boundaries": "learned", "per_second": 1, "weight": 100}


@pytest.fixture(scope="module")
def sentences():
    data = load("csv", "demo_emotions")
    return data.take(np.isin(data["speaker"], ["f1", "f2"]))


@pytest.fixture(scope="module")
def recogniser(sentences):
    return SequenceRecogniser(rescoring=SECOND_PASS, projection=12, **QUICK).fit(splice(sentences))


def unlabelled(path, *pieces):
    soundfile.write(path, np.concatenate(pieces), RATE, "PCM_16")
    return htkwrap.Dataset.of_clips([Clip(path)], survey_clips([[Clip(path)]], RATE)[0], RATE)


def dialogues(folder, sentences, between):
    """Recordings of four labelled turns, with `between` in the gaps."""
    folder.mkdir()
    rows, order = [], np.random.default_rng(0).permutation(20)
    for number, items in enumerate(np.r_[order, order + 20].reshape(-1, 4)):
        pieces = []
        for item in items:
            start = sum(map(len, pieces)) / RATE
            pieces += [sentences.waveform(item), between]
            end = start + len(pieces[-2]) / RATE
            rows.append([f"{number}.wav", start, end, sentences["speaker"][item], sentences["emotion"][item]])
        soundfile.write(folder / f"{number}.wav", np.concatenate(pieces), RATE, "PCM_16")
    table = pd.DataFrame(rows, columns=["path", "start", "end", "speaker", "emotion"])
    table.to_csv(folder / "rows.csv", index=False)
    return join_rows(load("csv", folder / "rows.csv"))


def test_another_speakers_turn_changes_nothing(sentences, tmp_path):
    hearing_everything = SequenceRecogniser(
        {"mfcc": {"kind": "MFCC_E_D_A_Z"}, "prosody": {"kind": "PROSODY_D"}},
        silence={"method": "fixed"},
        rescoring=SECOND_PASS,
        augment={"reverberation": {"share": 1}, "noise": True},
        splicing={"train": {"snr": 20}},
        **QUICK,
    )
    found = []
    for name, between in (("quiet", np.zeros(RATE // 2)), ("loud", 2 * sentences.waveform(0)[4000:12000])):
        data = dialogues(tmp_path / name, sentences, between)
        fitted = clone(hearing_everything).fit(data.take(data["speaker"] == "f1"))
        found.append(fitted.timelines(data))
    pd.testing.assert_frame_equal(*found, check_exact=True)
    labelled = sum(end - start for item in data.utterances for start, end, _ in item.timeline)
    assert (found[0]["end"] - found[0]["start"]).sum() == pytest.approx(labelled)


def test_each_channel_is_its_own_recording(sentences, tmp_path):
    both = np.c_[sentences.waveform(0)[:12000], sentences.waveform(10)[:12000]]
    soundfile.write(tmp_path / "call.wav", both, RATE)
    rows = [f"call.wav,{channel},{start},{start + 0.3},a,joy" for channel in (1, 2) for start in (0, 0.4)]
    (tmp_path / "rows.csv").write_text("\n".join(["path,channel,start,end,speaker,emotion", *rows]))
    calls = join_rows(load("csv", tmp_path / "rows.csv"))
    assert [(item.clips[0].channel, len(item.timeline)) for item in calls.utterances] == [(0, 2), (1, 2)]
    assert len(set(calls["id"])) == 2


def test_a_pause_is_a_gap_and_no_change(recogniser, sentences, tmp_path):
    first, second = (sentences.waveform(item) for item in np.flatnonzero(sentences["emotion"] == "anger")[:2])
    hum = 0.01 * np.sin(2 * np.pi * 50 * np.arange(5 * RATE) / RATE)
    (found,) = recogniser.predict(unlabelled(tmp_path / "a.wav", 0 * hum, first, hum, second))
    starts = np.array([5, 10 + len(first) / RATE])
    assert [span.label for span in found] == ["anger", "anger"]
    np.testing.assert_allclose(
        spans_to_times(found), np.c_[starts, starts + np.r_[len(first), len(second)] / RATE], atol=0.3
    )
    assert recogniser.predict(unlabelled(tmp_path / "b.wav", hum)) == [[]]


def test_a_long_recording_is_followed_in_passages(recogniser, sentences, tmp_path, monkeypatch):
    pieces = [piece for item in range(0, 20, 2) for piece in (sentences.waveform(item), np.zeros(RATE))]
    speech = unlabelled(tmp_path / "a.wav", *pieces).speech
    whole, heard, of = recogniser.system_.predict(speech), [], system.CodedRecordings.from_turns
    monkeypatch.setattr(system, "LONGEST", 3)
    monkeypatch.setattr(
        system.CodedRecordings,
        "from_turns",
        lambda turns, *rest: heard.append(len(turns)) or of(turns, *rest),
    )
    in_passages = recogniser.system_.predict(speech)
    assert (sum(heard), max(heard) <= 3) == (10, True)
    assert set(in_passages["utterance"]) == {0}
    for rows in (whole, in_passages):
        rows["seconds"] = rows["end"] - rows["start"]
    assert in_passages["seconds"].sum() == pytest.approx(whole["seconds"].sum())
    assert system.cut_long_turns(np.array([[1, 2], [3, 10]]), 3.5).tolist() == [[1, 2], [3, 6.5], [6.5, 10]]


def test_it_keeps_to_scikit_learns_conventions(recogniser, sentences, tmp_path):
    some = sentences[::5]
    assert clone(recogniser).get_params() == recogniser.get_params()
    assert list(recogniser.classes_) == sorted(set(sentences["emotion"]))
    assert pickle.loads(pickle.dumps(recogniser)).predict(some) == recogniser.predict(some)
    assert 0.7 < recogniser.score(some) <= 1
    with pytest.raises(htkwrap.HtkwrapError, match=r"model\.mixtures"):
        SequenceRecogniser(model={"mixtures": 0}).fit(some)
    with pytest.raises(htkwrap.HtkwrapError, match="Expected a Dataset"):
        recogniser.predict(np.zeros((3, 2)))
    Model(systems={"own": recogniser.system_}, rate=RATE).save(tmp_path / "model")
    saved = htkwrap.predict(tmp_path, [some.utterances[0].clips[0].path], jobs=1)
    columns = ["label", "valence", "score_anger"]
    pd.testing.assert_frame_equal(
        saved[columns], recogniser.timelines(some[:1])[columns], check_dtype=False, check_column_type=False
    )


def test_cross_validate_is_fit_and_score_by_speaker(sentences):
    data, estimator = splice(sentences), SequenceRecogniser(**QUICK)
    result = htkwrap.cross_validate(estimator, data)
    first = data["speaker"] == "f1"
    by_hand = clone(estimator).fit(data.take(~first)).score(data.take(first))
    assert result.by_speaker.loc["f1", "accuracy"] == pytest.approx(100 * by_hand)


def test_spliced_recordings_are_what_their_settings_say(sentences):
    splicing = Splicing(pauses=(0.5, 2), no_pause=0.3, same_emotion=0.5, utterances=5)
    made, members = splice_with_pauses(sentences, splicing, Conditions(snr=10, colours="white"), [0])
    assert sorted(np.concatenate(members)) == list(range(len(sentences)))
    gaps, stays = [], []
    for index, (item, own) in enumerate(zip(made.utterances, members, strict=True)):
        assert set(sentences["speaker"][own]) == {item.speaker}
        assert sorted(sentences["emotion"][own]) == sorted(item.emotions)
        wave, edges = made.waveform(index), np.rint(spans_to_times(item.timeline) * RATE).astype(int)
        pauses = [wave[a:b] for a, b in zip(edges[:-1, 1], edges[1:, 0], strict=True) if b > a]
        if pauses:
            floor = np.concatenate(pauses).var()
            assert [pause.var() for pause in pauses] == pytest.approx([floor] * len(pauses), rel=0.1)
            assert np.mean([10 * np.log10(wave[a:b].var() / floor - 1) for a, b in edges]) == pytest.approx(
                10, abs=0.5
            )
        gaps += list((edges[1:, 0] - edges[:-1, 1]) / RATE)
        stays += [a == b for a, b in zip(item.emotions, item.emotions[1:], strict=False)]
    assert all(gap == 0 or 0.5 <= gap <= 2 for gap in gaps)
    assert (np.mean(np.equal(gaps, 0)), np.mean(stays)) == pytest.approx((0.3, 0.5), abs=0.2)


def test_an_utterances_own_silence_is_no_part_of_its_speech():
    random = np.random.default_rng(0)
    pieces = [
        np.zeros(3200),
        random.normal(0, 5, 8000),
        random.normal(0, 900, 4800),
        random.normal(0, 5, 8000),
    ]
    pieces[1][2000:2010] = 3000  # a click
    assert find_loud_part(np.concatenate(pieces), RATE) == slice(11200, 16000)


def test_a_fold_learns_from_no_copy_that_holds_any_other_speech(sentences):
    estimator = SequenceRecogniser(splicing={"train": True, "pauses": 0.1, "utterances": 3}, **QUICK)
    data = estimator.training(sentences[:20]).data
    copies = [set(data.copies.source[data.copies.item == item]) for item in range(20, len(data.recordings))]
    kept = [20 + number for number, sources in enumerate(copies) if not sources & {0, 1}]
    assert 0 < len(kept) < len(copies)
    assert data.restrict_to(np.arange(2, 20)).items.tolist() == [*range(2, 20), *kept]


def test_official_parts_are_never_spliced_together_and_dev_is_tuned_on(sentences, tmp_path):
    table = sentences.to_frame()[["path", "speaker", "emotion"]]
    table.assign(set=np.resize(["train", "train", "train", "dev", "test"], 40)).to_csv(
        tmp_path / "t.csv", index=False
    )
    settings = (
        f"corpus={{format: csv, path: '{tmp_path / 't.csv'}', sequences: spliced}}",
        *("protocols={official: {split: fixed}}", "systems={combined: all}", "model.passes=1"),
        "splicing={pauses: [1, 2], tests: {quiet: {snr: 30}}}",
    )
    plan = study_of("demo_sequence", *settings).plan
    (fold,) = plan.folds["official"]
    parts = [sum(len(plan.corpus.utterances[item].clips) for item in part) for part in fold[1:4]]
    assert parts == [24, 8, 8]
    outcome = outcome_of("demo_sequence", *settings)
    cell = ("combined", "quiet", "official")
    errors = [scores_of(outcome, name)[cell] for name in ("missed", "invented", "confusion")]
    assert scores_of(outcome, "eder")[cell] == pytest.approx(sum(errors), abs=0.02)
    assert scores_of(outcome, "pause_error")[cell] < 2
    assert errors[0] < 5


@pytest.mark.parametrize(("label", "fatal"), [("fear", True), ("anger", False)])
def test_check_names_a_segment_that_is_too_short(sentences, tmp_path, label, fatal):
    rows = [
        f"{path},0,0.5,{speaker},{emotion}"
        for path, speaker, emotion in sentences.to_frame()[["path", "speaker", "emotion"]].to_numpy()
    ]
    rows.append(f"{sentences.utterances[-1].clips[0].path},0.5,0.51,f2,{label}")
    (tmp_path / "t.csv").write_text("\n".join(["path,start,end,speaker,emotion", *rows]))
    settings = ("demo_sequence", f"corpus.path={tmp_path / 't.csv'}", "systems={combined: all}")
    message = f"{tmp_path / 't.csv'}:42: this {label} is too short to train on: 0.010 s"
    if fatal:
        with pytest.raises(htkwrap.HtkwrapError) as error:
            study_of(*settings)
        assert any(line.startswith(message) for line in str(error.value).splitlines())
    else:
        assert any(notice.startswith(message) for notice in study_of(*settings).findings.notices)


def test_kernel_ridge_is_scikit_learns_and_is_approximated_for_many_examples(monkeypatch):
    values = np.random.default_rng(0).normal(size=(300, 2))
    values, truth = (values - values.mean(axis=0)) / values.std(axis=0), np.arange(300) % 3
    expected = (
        KernelRidge(alpha=2, kernel="rbf", gamma=0.2).fit(values, np.eye(3)[truth] - 1 / 3).predict(values)
    )
    for most, tolerance in ((300, 1e-5), (100, 0.03)):
        monkeypatch.setattr(standard, "MOST_SUPPORT", most)
        fitted = standard.fit_kernel_ridge(
            Examples.from_arrays(values, truth, range(3)), 0, alpha=2, gamma=0.2
        )
        np.testing.assert_allclose(fitted.compute_scores(values), expected, atol=tolerance)


@pytest.mark.parametrize(("pause", "heard_whole"), [(1.2, True), (5, False)])
def test_a_model_of_format_1_hears_an_utterance_whole_but_no_long_pause(
    sentences, tmp_path, pause, heard_whole
):
    pieces = sentences.waveform(0), np.zeros(round(pause * RATE)), sentences.waveform(1)
    seconds = unlabelled(tmp_path / "a.wav", *pieces).samples[0] / RATE
    rows = htkwrap.predict(Path(__file__).parents[1] / "data/format1/sequence", [tmp_path / "a.wav"], jobs=1)
    expected = pytest.approx(seconds, abs=0.001) if heard_whole else pytest.approx(seconds - pause, abs=0.5)
    assert (rows["end"] - rows["start"]).sum() == expected
