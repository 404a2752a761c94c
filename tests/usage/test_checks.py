"""A listener's checks: in the tables, as agreement, and for adapting. The speech is synthetic."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from interview import Interview, export_tiers, train_on_others
from own_study import cli
from praatio import textgrid
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

import htkwrap
from htkwrap import HtkwrapError, Model
from htkwrap.audio.recordings import read_version
from htkwrap.classifiers.adapting import adapt_predictor
from htkwrap.classifiers.examples import Examples, Pool
from htkwrap.classifiers.predictors import Linear
from htkwrap.measures.table import Table
from htkwrap.recipes import starter
from htkwrap.recordings.agreement import estimate_proportion, measure_agreement

pytestmark = pytest.mark.usefixtures("one_core")


@pytest.fixture(scope="module")
def data(own_cache):
    return htkwrap.load("csv", "demo_emotions")


@pytest.fixture(scope="module")
def ready(data, tmp_path_factory):
    return train_on_others(data, tmp_path_factory.mktemp("ready"))


@pytest.fixture(scope="module")
def talk(data, tmp_path_factory):
    return Interview(data, tmp_path_factory.mktemp("talk"), 10)


@pytest.fixture(scope="module")
def model(ready):
    return Model.load(ready)


@pytest.fixture(scope="module")
def checks(model, talk):
    """Twelve drawn stretches, and one more. The listener disagrees with every third."""
    rows = model.predict(talk.audio, turns=talk.rttm).query("task == 'four'")[:13].reset_index(drop=True)
    other = np.where(rows["predicted"] == "neutral", "anger", "neutral")
    return (
        rows[["file", "start", "end", "speaker"]]
        .rename(columns={"file": "path"})
        .assign(emotion=np.where(rows.index % 3 == 0, other, rows["predicted"]), drawn=rows.index < 12)
    )


def analyse(model, talk, folder, *tables, **keys):
    files = [folder / f"checks {number}.csv" for number in range(len(tables))]
    for table, file in zip(tables, files, strict=True):
        table.to_csv(file, index=False, **keys)
    return model.analyse(talk.audio, turns=talk.rttm, checked=files)


def test_checks_go_into_the_table_the_summary_and_the_agreement(model, talk, checks, tmp_path):
    second = checks[:8].assign(emotion=["sadness", *checks["emotion"][1:8]])
    table, summary, agreement = analyse(model, talk, tmp_path, checks, second)
    assert table["predicted"].equals(model.predict(talk.audio, turns=talk.rttm)["predicted"])
    rows = table.query("task == 'four'")
    assert (
        rows["checked"].dropna().tolist() == checks["emotion"].tolist() == table["checked"].dropna().tolist()
    )
    seconds = (
        (rows["end"] - rows["start"])
        .groupby([rows["speaker"], rows["checked"].fillna(rows["predicted"])])
        .sum()
    )
    for (speaker, label), time in seconds.items():
        share = summary.set_index("speaker").loc[speaker, f"share_{label}"]
        assert share == pytest.approx(time / seconds[speaker].sum(), abs=1e-4)
    assert summary["checked"].sum() == 13

    assert list(agreement) == ["measure", "value", "low", "high"]
    values = agreement.set_index("measure")["value"]
    assert values["agreement"] == pytest.approx(8 / 12, abs=1e-4)
    assert values["kappa"] == pytest.approx(
        cohen_kappa_score(checks["emotion"][:12], rows["predicted"][:12]), abs=1e-4
    )
    assert values["kappa_between_coders"] == pytest.approx(
        cohen_kappa_score(checks["emotion"][:8], second["emotion"]), abs=1e-4
    )
    assert values.filter(like="share_").sum() == pytest.approx(1, abs=1e-3)
    assert ((agreement["low"] <= agreement["value"]) & (agreement["value"] <= agreement["high"])).all()


def test_checks_however_saved_or_moved_give_the_same(model, talk, checks, tmp_path):
    expected = analyse(model, talk, tmp_path, checks).agreement
    resaved = checks.assign(
        emotion=checks["emotion"].str.title() + " ", drawn=np.where(checks["drawn"], "WAHR", "FALSCH")
    ).rename(columns=str.upper)
    assert analyse(
        model, talk, tmp_path, resaved[::-1], sep=";", decimal=",", encoding="utf-16"
    ).agreement.equals(expected)
    respelt = checks.replace({"emotion": {"anger": "Angry", "sadness": "sad", "happiness": "happy"}})
    assert analyse(model, talk, tmp_path, respelt).agreement.equals(expected)
    moved = checks.assign(path="C:/Users/ann/talk.wav", speaker="SPEAKER_00")
    assert analyse(model, talk, tmp_path, moved).agreement.equals(expected)
    # One coder's earlier download is no second coder.
    assert analyse(
        model, talk, tmp_path, checks.assign(coder="Ann"), checks[:5].assign(coder="ann")
    ).agreement.equals(expected)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda rows: rows.drop(columns="emotion"), "needs the column emotion"),
        (lambda rows: rows.assign(emotion=""), "none of its stretches"),
        (lambda rows: rows.assign(drawn="perhaps"), "expected true or false"),
        (lambda rows: rows.assign(path="other.wav"), "No check is of a stretch"),
        (lambda rows: pd.concat([rows, rows[:1].assign(emotion="fear")]), "different labels for one stretch"),
    ],
)
def test_faulty_checks_are_refused(change, message, model, talk, checks, tmp_path):
    with pytest.raises(HtkwrapError, match=message):
        analyse(model, talk, tmp_path, change(checks))


def test_checks_follow_a_recordings_bytes_and_never_go_to_its_namesake(model, talk, checks, tmp_path):
    expected = analyse(model, talk, tmp_path, checks).agreement
    (copy := tmp_path / "copy.wav").write_bytes(talk.audio.read_bytes())
    renamed = checks.assign(path="gone/first name.wav", digest=read_version(copy))
    for same in (checks.assign(path=copy), renamed):
        assert analyse(model, talk, tmp_path, same).agreement.equals(expected)

    soundfile.write(namesake := tmp_path / "talk.wav", soundfile.read(talk.audio)[0][::-1], 16000)
    moved = checks.assign(path="gone/talk.wav", digest=read_version(namesake))
    for other in (checks.assign(path=namesake), moved):
        with pytest.raises(HtkwrapError, match="No check is of a stretch"):
            analyse(model, talk, tmp_path, other)


@pytest.mark.parametrize("format", ["textgrid", "elan"])
def test_corrected_tiers_never_go_to_a_namesake(format, ready, model, talk, tmp_path):
    export_tiers(ready, talk.audio, talk.rttm, folder := tmp_path / "corrected", format)
    (file,) = folder.iterdir()
    file.write_text(re.sub(r"(?<=[a-z])\?(?=[\"<])", "", file.read_text("utf-8")), "utf-8")
    assert model.predict(talk.audio, turns=talk.rttm, checked=folder)["checked"].count() == 20
    soundfile.write(namesake := tmp_path / "talk.wav", np.tile(soundfile.read(talk.audio)[0], 2), 16000)
    with pytest.raises(HtkwrapError, match="No check is of a stretch"):
        model.predict(namesake, scan=True, checked=file)


@pytest.mark.parametrize(
    "keys, reason",
    [
        ({"drawn": False}, "No check is of a random"),
        ({"drawn_from": 12}, "from 12"),
        ({"draw": range(2, 28, 2)}, "only 12 are here"),  # rows were deleted
        ({"draw": range(1, 14), "emotion": ["", "NA", "anger?", *["neutral"] * 10]}, "only 9 are here"),
    ],
)
def test_only_a_random_sample_of_these_stretches_gives_an_agreement(
    keys, reason, ready, talk, checks, tmp_path
):
    checks.assign(**keys).to_csv(file := tmp_path / "checks.csv", index=False)
    command = ["predict", ready, talk.audio, "--turns", talk.rttm, "--checked", file, "--jobs", 1]
    reply = cli(*command, "--agreement", tmp_path / "agreement.csv")
    assert (
        reason in " ".join(reply.err.split()) and "was not written" in reply.error and "checked" in reply.out
    )
    assert "named for both" in cli(*command, "--agreement", file).error


def test_a_summary_says_when_it_pools_all_voices(model, talk):
    assert model.summarise(talk.audio, scan=True)[1]["speaker"].tolist() == ["all voices"]


@pytest.mark.parametrize("format", ["textgrid", "elan"])
def test_an_exported_label_is_no_truth_until_its_mark_is_gone(
    format, ready, model, talk, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("fixed").mkdir()
    Path("fixed/talk.wav").write_bytes(talk.audio.read_bytes())
    export_tiers(ready, "fixed/talk.wav", talk.rttm, "fixed", format)
    (file,) = set(Path("fixed").iterdir()) - {Path("fixed/talk.wav")}
    assert "nobody has checked it" in " ".join(
        cli("new", "unopened", "--corpus", "fixed", "--from", ready).out.split()
    )
    with pytest.raises(HtkwrapError, match="none of its stretches"):
        model.predict("fixed/talk.wav", turns=file, checked=file)

    file.write_text(
        file.read_text("utf-8").replace("anger?", "anger", 2).replace("sadness?", "Fear", 1), "utf-8"
    )
    assert "3 items" in cli("new", "mine", "--corpus", "fixed", "--from", ready).out
    checked = model.predict("fixed/talk.wav", turns=talk.rttm, checked=file)["checked"]
    assert sorted(checked.dropna()) == ["anger", "anger", "fear"]


def test_exported_turns_can_be_moved_to_another_person_and_given_back(ready, model, talk, tmp_path):
    export_tiers(ready, talk.audio, talk.rttm, tmp_path)
    grid = textgrid.openTextgrid(str(file := tmp_path / "talk.TextGrid"), includeEmptyIntervals=False)
    moved = grid.getTier("four (Ben)").entries[0]
    grid.getTier("four (Ben)").deleteEntry(moved)
    grid.getTier("four (Zoë)").insertEntry((moved.start + 0.2, moved.end - 0.2, moved.label))
    grid.save(str(file), "long_textgrid", includeBlankSpaces=True)
    rows = model.predict(talk.audio, turns=file).query("task == 'four'")
    assert rows["speaker"].value_counts().to_dict() == {"Zoë": 11, "Ben": 9}
    assert "text" not in rows


def test_an_interval_that_was_split_keeps_both_labels(ready, model, talk, tmp_path):
    export_tiers(ready, talk.audio, talk.rttm, tmp_path)
    grid = textgrid.openTextgrid(str(file := tmp_path / "talk.TextGrid"), includeEmptyIntervals=False)
    start, end, _ = grid.getTier("four (Ben)").entries[0]
    grid.getTier("four (Ben)").deleteEntry(grid.getTier("four (Ben)").entries[0])
    for entry in ((start, start + 0.4, "anger"), (start + 0.4, end, "sadness")):
        grid.getTier("four (Ben)").insertEntry(entry)
    grid.save(str(file), "long_textgrid", includeBlankSpaces=True)
    rows = model.predict(talk.audio, turns=file, checked=file).dropna(subset="checked")
    assert rows["checked"].tolist() == ["anger", "sadness"]
    assert rows["end"].tolist() == pytest.approx([start + 0.4, end], abs=1e-3)


def test_an_emotion_that_the_listener_never_gave_counts_as_wrong(
    ready, model, talk, checks, tmp_path, monkeypatch
):
    """Also from a wheel, which has no model beside it, and with one call in the telephone band."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(starter, "MODELS", tmp_path / "absent")
    model.telephone = True
    model.save("model")
    model.telephone = False
    soundfile.write("call.wav", soxr.resample(soundfile.read(talk.audio)[0], 16000, 8000), 8000)
    rows = checks.assign(emotion=np.resize(["neutral", "neutral", "anger"], 13))
    rows.loc[:3, "path"] = "call.wav"
    rows.to_csv("nameless.csv", index=False)
    assert "--from" in cli("new", "mine", "--corpus", "nameless.csv").error

    rows.assign(model=tmp_path / "model").to_csv("checked.csv", index=False)
    assert "13 items" in cli("new", "mine", "--corpus", "checked.csv").out
    assert not cli("run", "mine.yaml", "--engine", "builtin", "--jobs", 1).error
    tested = pd.read_csv("runs/mine/predictions.csv").query("system == 'ready'")
    assert "happiness" in set(tested["predicted"]) - set(tested["truth"])
    assert {"p_happiness", "p_sadness"} <= set(Model.load("runs/mine").predict(talk.audio))


def test_only_the_sample_tests_a_model_and_never_one_that_was_adapted_to_it(
    ready, talk, checks, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    checks.assign(model=ready).to_csv("checked.csv", index=False)
    cli("new", "mine", "--corpus", "checked.csv")
    assert not cli("run", "mine.yaml", "--engine", "builtin", "--jobs", 1).error
    tested = pd.read_csv("runs/mine/predictions.csv")
    (untested,) = pd.read_csv("runs/mine/excluded.csv")["id"]
    assert tested["id"].nunique() == 12 and untested not in set(tested["id"])
    assert f"@{checks['start'].iloc[-1]:.10g}-" in untested

    options = [talk.audio, "--turns", talk.rttm, "--checked", "checked.csv", "--agreement", "agreement.csv"]
    assert "trained on 12 of the sample's 12" in " ".join(cli("predict", "runs/mine", *options).err.split())
    assert not Path("agreement.csv").exists()


@pytest.mark.parametrize("hits, count", [(0, 7), (45, 60), (60, 60)])
def test_the_interval_of_the_agreement_is_wilsons(hits, count):
    assert estimate_proportion(hits, count)[1:] == pytest.approx(
        binomtest(hits, count).proportion_ci(method="wilson"), abs=1e-6
    )


def test_the_intervals_hold_the_truth_even_for_a_rare_emotion():
    random, labels = np.random.default_rng(0), np.array(["neutral", "happiness", "fear"], object)
    truth = random.choice(labels, 500, p=[0.8, 0.18, 0.02])
    predicted = np.where(random.random(500) < 0.6, truth, random.choice(labels, 500))
    seconds = random.uniform(0.3, 5, 500) * np.where(truth == "neutral", 1, 0.6)
    true = pd.Series({f"share_{label}": np.average(truth == label, weights=seconds) for label in labels})
    true["kappa"] = cohen_kappa_score(truth, predicted)

    def estimate(drawn):
        columns = {"checked": np.where(drawn, truth, None), "drawn": drawn, "coder": "", "second": None}
        rows = pd.DataFrame({"predicted": predicted, "weight": seconds} | columns)
        return measure_agreement(rows, labels).set_index("measure").loc[true.index]

    found = [estimate(random.permutation(500) < 60) for _ in range(100)]
    assert (sum((each["low"] <= true) & (true <= each["high"]) for each in found) >= 90).all()
    assert (sum(each["value"] for each in found) / 100).to_numpy() == pytest.approx(true, abs=0.025)
    whole = estimate(np.ones(500, bool))[:3]
    assert whole["low"].equals(whole["high"]) and whole["low"].to_numpy() == pytest.approx(true[:3], abs=1e-4)


def make_examples(values, truth, drawn):
    rows = np.arange(len(truth))
    return Examples(
        Pool(
            Table.of(values),
            truth,
            ["neutral", "anger"],
            rows % 5,
            rows,
            0 * rows,
            drawn=rows[:drawn],
            least_of_class=0,
        ),
        rows,
    )


def test_adapting_respects_how_rare_a_class_is_in_the_drawn_sample():
    """Sixty drawn examples are mostly neutral. Forty corrections, all of anger, do not make it common."""
    random = np.random.default_rng(0)
    truth = np.r_[np.arange(60) % 10 == 0, np.ones(40)].astype(int)
    values, unseen = random.normal(size=(100, 20)) + 0.1 * truth[:, None], random.normal(size=(500, 20))
    guessing = Linear(random.normal(size=(20, 2)), np.zeros(2))
    shares = [
        adapt_predictor(guessing, np.eye(2) - 0.5, make_examples(values, truth, drawn))
        .compute_scores(unseen)
        .argmax(axis=1)
        .mean()
        for drawn in (60, 0)
    ]
    assert shares[0] < 0.15 < 0.3 < shares[1]


def test_adapting_falls_back_on_a_model_that_its_few_labels_cannot_improve():
    random, losses = np.random.default_rng(0), []
    direction = np.eye(300)[0]
    perfect = Linear(np.column_stack([-direction, direction]) * 10, np.array([10.0, -10.0]))
    for _ in range(10):
        values, unseen = random.normal(size=(30, 300)), random.normal(size=(500, 300))
        adapted = adapt_predictor(
            perfect, np.eye(2) - 0.5, make_examples(values, (values[:, 0] > 1).astype(int), 30)
        )
        losses.append(np.mean(adapted.compute_scores(unseen).argmax(axis=1) != (unseen[:, 0] > 1)))
    assert np.mean(losses) < 0.03
