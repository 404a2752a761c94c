"""Each experiment is run once, on a corpus with every awkward thing in it."""

import io
import json
import re
import shutil
from html import escape
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from own_study import NEUTRAL, SEQUENCE, Study, cli, contents
from praatio.textgrid import openTextgrid

import htkwrap
from htkwrap.formats.results import read_csv

MARKUP = "<script>$\\x{$"
EMOTIONS = {"anger": MARKUP, "happiness": "=cmd\x1b", "joy": "=cmd\x1b", "sadness": '3:"ä"', "neutral": "NA"}
SPEAKERS = {"f1": "03", "f2": "4", "m1": "@<b>$\\y{$\x01"}


def awkward(study):
    names, formats = {}, ["WAV", "FLAC", "AIFF", "NIST", "OGG", "MP3"]
    for number, old in enumerate(dict.fromkeys(row["path"] for row in study.rows)):
        names[old] = f'it\'s "ä", {old}' if number % 2 else f"audio/{old[:-4]}"
        wave = soundfile.read(study.folder / old)[0]
        wave[4000:6000] *= number % 5 > 0
        rate = (16000, 22050, 44100, 48000)[number % 4]
        wave = np.tile(soxr.resample(wave, 16000, rate)[:, None], 1 + number % 2)
        (study.folder / names[old]).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(study.folder / names[old], wave, rate, format=formats[number % 6])
    for row in study.rows:
        row.update(
            path=names[row["path"]], emotion=EMOTIONS[row["emotion"]], speaker=SPEAKERS[row["speaker"]]
        )
    return study


@pytest.fixture(scope="module")
def neutral(tmp_path_factory):
    study = awkward(Study(tmp_path_factory.mktemp("my study")))
    study.run({"corpus.neutral": "NA", "corpus.exclude": "audio/f1/anger_1", "title": MARKUP})
    return study


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("my study"), SEQUENCE)
    for row, after in pairwise([*study.rows, {"start": "0"}]):
        if not float(after["start"]):
            row["end"] = float(row["end"]) + 0.1  # past the end, so that the run hears the whole file
    awkward(study)
    study.run({"valence": {}, "title": MARKUP})
    return study


@pytest.fixture(params=["neutral", "sequence"])
def study(request):
    return request.getfixturevalue(request.param)


def test_hostile_text_stays_text(study):
    out = study.folder / "out"
    report = (out / "report.html").read_text("utf-8")
    assert escape(MARKUP) in report
    assert MARKUP not in report
    assert "@<b>" not in report
    assert all(ElementTree.parse(path).getroot().tag.endswith("svg") for path in out.glob("figures/*.svg"))
    for path in out.glob("*.csv"):
        cells = pd.read_csv(path, dtype=str, header=None, keep_default_na=False).to_numpy().ravel()
        assert not [cell for cell in set(cells) if re.search(r"^[=@]|[\x00-\x1f]", cell)]
    assert set(read_csv(out / "predictions.csv")["speaker"]) == {"03", "4", "@<b>$\\y{$\\x01"}


def test_the_report_lists_exclusions(neutral):
    assert "audio/f1/anger_1" in (neutral.folder / "out/report.html").read_text("utf-8")


def test_the_resolved_recipe_runs_from_anywhere(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(study.folder / "out/recipe.yaml", "study.yaml")
    assert not cli("run", "study.yaml", "--engine", "builtin").error
    assert contents(tmp_path / "runs/study") == contents(study.folder / "out")


def test_the_model_alone_reproduces_its_own_outputs(study, tmp_path, monkeypatch):
    shutil.copytree(study.folder / "out/model", tmp_path / "model")
    monkeypatch.setenv("HTKWRAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(study.folder)
    fitted = read_csv(study.folder / "out/fitted.csv").rename(columns={"id": "file"})
    cli("predict", tmp_path / "model", *fitted["file"].unique(), "--out", tmp_path / "p.csv")
    found = read_csv(tmp_path / "p.csv")
    pd.testing.assert_frame_equal(found, fitted, check_like=True)
    assert not (tmp_path / "cache").exists()


def test_bad_files_do_not_stop_the_good(study, tmp_path):
    wave = soundfile.read(min(study.folder.glob("f1/*")))[0]
    narrow = soxr.resample(wave, 16000, 8000)
    soundfile.write(tmp_path / "good", wave, 16000, format="WAV")
    soundfile.write(tmp_path / "narrow.wav", narrow, 8000)
    soundfile.write(tmp_path / "phone.wav", soxr.resample(narrow, 8000, 16000), 16000)
    soundfile.write(tmp_path / "short.wav", wave[8000:8100], 16000)
    (tmp_path / "memo.m4a").write_text("no audio")
    reply = cli("predict", study.folder / "out", tmp_path, "absent.wav")
    problems = pd.read_csv(io.StringIO(reply.out)).drop_duplicates("file")["problem"].fillna("none")
    causes = ["none", "not readable", "less bandwidth", "less bandwidth", "too short", "no such file"]
    assert [problem[: len(cause)] for problem, cause in zip(problems, causes, strict=True)] == causes
    assert len(reply.error.splitlines()) == 5


def test_textgrids_hold_the_predictions(study, tmp_path):
    run, files = study.folder / "out", [study.audio(1), study.audio(-1)]
    table = htkwrap.predict(run, files)
    assert not cli("predict", run, *files, "--format", "textgrid", "--out", tmp_path).error
    grids = [openTextgrid(str(path), False) for path in sorted(tmp_path.rglob("*.TextGrid"))]
    labels = [entry.label for grid in grids for entry in grid.tiers[0].entries]
    assert sorted(labels) == sorted(
        table["label" if "label" in table else "predicted"].str.replace("\x1b", r"\x1b") + "?"
    )
    assert "nan" not in [entry.label for grid in grids for tier in grid.tiers for entry in tier.entries]
    assert "left alone" in cli("predict", run, *files, "--format", "textgrid", "--out", tmp_path).error
    assert "left alone" in cli("predict", run, *files, "--out", study.folder / "labels.csv").error


def test_a_scan_finds_the_emotional_stretches(demo, neutral, tmp_path):
    names, random = ["neutral_1", "anger_1", "neutral_2", "anger_2"], np.random.default_rng(0)
    waves = [
        np.r_[soundfile.read(neutral.folder / f"f1/{n}.wav")[0], random.normal(0, 1e-4, 16000)] for n in names
    ]
    soundfile.write(tmp_path / "long.wav", np.concatenate(waves), 16000)
    rows = pd.read_csv(io.StringIO(cli("predict", demo, tmp_path, "--scan").out)).query("task == 'four'")
    assert rows["emotional"].tolist() == [False, True, False, True]
    assert np.allclose(rows["start"], np.cumsum([0, *map(len, waves[:-1])]) / 16000, atol=0.3)


def test_any_damage_to_the_model_is_a_clear_error(study, tmp_path):
    shutil.copytree(study.folder / "out/model", tmp_path / "model")
    for path in [each for end in ("json", "npz", "mmf") for each in tmp_path.glob(f"model/*.{end}")]:
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        assert "damaged" in cli("predict", tmp_path, study.audio(1)).error
        path.write_bytes(whole)


def test_timed_rows_with_gaps_offsets_and_two_speakers(tmp_path):
    study = Study(tmp_path, SEQUENCE)
    for row in study.rows:
        row["start"] = f"{float(row['start']) + 0.1:.2f}"
    study.rows[-2] |= {"speaker": "f1", "gender": "female"}
    out = study.run()
    truth = read_csv(out / "predictions.csv").set_index("id")["truth"]
    assert truth["m1/16.wav#f1"] == study.rows[-2]["emotion"]
    assert study.rows[-1]["emotion"] == truth["m1/16.wav#m1"].split()[-1]
    starts = pd.read_csv(out / "segments.csv").groupby("id")["start"].min()
    assert starts.pop("m1/16.wav#f1") == float(study.rows[-2]["start"])
    assert set(starts) == {0.1}


@pytest.mark.parametrize("text", [NEUTRAL, SEQUENCE], ids=["neutral", "sequence"])
def test_the_saved_model_has_not_heard_a_fixed_splits_test_part(tmp_path, text):
    """It is the same whatever that part's labels are."""
    models = []
    for swap in ({}, {"anger": "neutral", "neutral": "anger"}):
        (folder := tmp_path / str(len(swap))).mkdir()
        study = Study(folder, text)
        for row in study.rows:
            row["set"] = "test" if row["speaker"] == study.rows[0]["speaker"] else "train"
            if row["set"] == "test":
                row["emotion"] = swap.get(row["emotion"], row["emotion"])
        fixed = {"protocols": {"official": {"split": "fixed"}}}
        htkwrap.run(study.recipe, out=folder / "run", settings=fixed, engine="builtin", jobs=1)
        models.append(json.loads((folder / "run/model/model.json").read_text())["digests"])
    assert models[0] == models[1]
