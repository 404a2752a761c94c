"""A report claims new speakers only where they are new. The speech is synthetic, unless it is `shared`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

import htkwrap
from htkwrap import HtkwrapError, Model
from htkwrap.data.speakers import find_local_names
from htkwrap.utterance.system import TrainingRecord

pytestmark = [pytest.mark.usefixtures("one_core"), pytest.mark.filterwarnings("ignore::UserWarning")]
RATE = 16000
NEVER, ALSO, PERHAPS = "it had never heard", "it had also heard", "it may have heard"


@pytest.fixture(scope="module")
def table(own_cache):
    return htkwrap.load("csv", "demo_emotions").to_frame()[["path", "speaker", "emotion"]]


def report_of(rows, folder, corpus=(), **keys):
    rows.to_csv(folder / "labels.csv", index=False)
    recipe = {
        "corpus": {"format": "csv", "path": str(folder / "labels.csv"), **dict(corpus)},
        "measures": ["prosodic"],
        "tasks": {"all": "all"},
        "protocols": {"speaker_out": {"split": "speaker"}},
    }
    htkwrap.run(recipe | keys, out=folder / "run", engine="builtin")
    return (folder / "run/report.html").read_text("utf-8")


def claims_in(report):
    return [claim for claim in (NEVER, ALSO, PERHAPS) if claim in report]


@pytest.fixture(scope="module")
def trained_on(table):
    return table[table["speaker"] < "g"][::2]


@pytest.fixture(scope="module")
def saved(trained_on, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    report_of(trained_on, folder)
    return {"ready": {"saved": str(folder / "run")}}


CHANGES = {
    "resampled": lambda wave: (soxr.resample(wave, RATE, 22050), 22050),
    "10 ms later": lambda wave: (wave[160:], RATE),
    "quieter, with noise and padding": lambda wave: (
        np.pad(wave / 3, 5000) + np.random.default_rng(0).normal(0, 1e-3, len(wave) + 10000),
        RATE,
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_saved_model_knows_its_training_audio_again(saved, trained_on, tmp_path, change):
    paths = [tmp_path / f"new{number}.flac" for number in range(len(trained_on))]
    for old, new in zip(trained_on["path"], paths, strict=True):
        soundfile.write(new, *CHANGES[change](soundfile.read(old)[0]))
    rows = trained_on.assign(path=paths, speaker="x" + trained_on["speaker"])
    with pytest.raises(HtkwrapError, match=r"trained on \d\d of the items"):
        report_of(rows, tmp_path, systems=saved)


def test_other_takes_of_a_sentence_are_not_training_audio(shared):
    data = htkwrap.load("emodb", shared / "corpora/emodb")
    record = TrainingRecord.from_dataset(data[::2])
    assert record.find_audio(data).tolist() == [item % 2 == 0 for item in range(len(data))]


def test_a_saved_model_asks_about_its_training_speakers(saved, table, tmp_path):
    others = table[table["speaker"] < "g"][1::2]
    others = others.assign(speaker=others["speaker"].str.upper())
    with pytest.raises(HtkwrapError, match=r"names of some in corpus: F1.*same_speakers: true"):
        report_of(others, tmp_path, systems=saved)
    report = report_of(others, tmp_path, {"same_speakers": True}, systems=saved)
    assert claims_in(report) == [ALSO]
    assert "holds for new speakers" not in report
    assert claims_in(report_of(others, tmp_path, {"same_speakers": False}, systems=saved)) == [NEVER]
    assert claims_in(report_of(table[table["speaker"] > "g"], tmp_path, systems=saved)) == [NEVER]


def test_a_saved_model_holds_no_speakers_name(trained_on, tmp_path):
    report_of(trained_on.assign(speaker="Cordelia " + trained_on["speaker"]), tmp_path)
    assert not any(b"cordelia" in file.read_bytes().lower() for file in (tmp_path / "run/model").iterdir())


def test_an_old_model_claims_no_new_speakers(table, tmp_path):
    old = Path(__file__).parent / "data/format2/neutral"
    assert claims_in(report_of(table, tmp_path, systems={"old": {"saved": str(old)}})) == [PERHAPS]


def test_the_ready_model_knows_its_corpora(shared):
    (system,) = Model.load(Path(__file__).parents[1] / "models/general").systems.values()
    polish = htkwrap.load("pattern", shared / "corpora/nemo", pattern="{speaker}_{emotion}_*", sample=60)
    assert all(map(system.record.has_name_of, polish.utterances))
    assert 0 < system.record.find_audio(polish).sum() < 60


@pytest.mark.parametrize(
    ("recordings", "is_local"),
    [
        (["SPEAKER_00", "SPEAKER_01"], True),
        (["Interviewer,Participant", "Interviewer,Participant"], True),
        (["Speaker 1,Speaker 2", "Speaker 1,Speaker 2,Speaker 3"], True),
        (["A,B", "A,B", "A"], True),
        (["说话人1,说话人2", "说话人1,说话人2"], True),
        (["Interviewerin,Patientin", "Interviewerin,Patientin"], True),
        (["Eva,P01", "Eva,P02", "Eva,P01", "Eva,P03"], False),
        (["1,2", "3,4", "5,6", "1,7"], False),
        (["03", "03", "08"], False),
        (["Anna,Ben", "Anna,Ben"], False),
    ],
)
def test_which_names_hold_only_within_a_recording(recordings, is_local):
    pairs = [(number, name) for number, names in enumerate(recordings) for name in names.split(",")]
    assert find_local_names(pairs) == ({name for _, name in pairs} if is_local else set())


def test_a_diarisers_names_are_not_people(table, tmp_path):
    rows = []
    for number, pair in enumerate([("f1", "m1"), ("m2", "f2"), ("m1", "f2")]):
        turns = table[table["speaker"].isin(pair)][number::3]
        waves = [soundfile.read(path)[0] for path in turns["path"]]
        soundfile.write(path := tmp_path / f"talk{number}.wav", np.concatenate(waves), RATE)
        edges = np.cumsum([0, *map(len, waves)]) / RATE
        names = [f"SPEAKER_0{pair.index(name)}" for name in turns["speaker"]]
        rows.append(turns.assign(path=path, start=edges[:-1], end=edges[1:], speaker=names))
    expected = {"auto": (6, PERHAPS), "recording": (6, NEVER), "corpus": (2, NEVER)}
    for scope, (people, claim) in expected.items():
        assert claims_in(report_of(pd.concat(rows), tmp_path, {"speaker_names": scope})) == [claim]
        assert pd.read_csv(tmp_path / "run/predictions.csv")["speaker"].nunique() == people


def test_a_matrix_is_tested_within_and_across_corpora_apart(table, tmp_path):
    corpora = []
    for name, rows in table.groupby(table["speaker"].str[0]):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        corpora.append({"format": "csv", "path": str(tmp_path / f"{name}.csv")})
    recipe = {
        "corpus": corpora,
        "systems": {"a": {"measures": ["prosodic"]}, "b": {"measures": ["spectral"]}},
        "tasks": {"all": "all"},
        "protocols": {"matrix": {"split": "matrix"}},
    }
    htkwrap.run(recipe, out=(run := tmp_path / "run"), engine="builtin")
    rows, paired = (pd.read_csv(run / f"{name}.csv") for name in ("predictions", "paired"))
    rows["corpora"] = np.where(rows["fold"].isin(["f -> f", "m -> m"]), "within", "across")
    rows["right"] = 100 * (rows["truth"] == rows["predicted"])
    uar = rows.groupby(["corpora", "system", "truth"])["right"].mean().groupby(level=[0, 1]).mean().unstack()
    assert paired.set_index("corpora")["difference"].to_dict() == pytest.approx(
        (uar["b"] - uar["a"]).to_dict(), abs=0.01
    )
    assert htkwrap.compare(run, run)["corpora"].tolist() == ["within", "across"] * 2
    report = (run / "report.html").read_text("utf-8")
    assert "across corpora" in report and "Confusions" not in report
    assert not (run / "classes.csv").exists()
