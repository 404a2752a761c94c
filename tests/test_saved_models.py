"""What users stored with a release opens in every later one."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import recording

import htkwrap
from htkwrap.shipped import PACKAGE

STORED = Path(__file__).parent / "data" / "format1"
AUDIO = [recording.FOLDER / "wav" / name for name in ("u13.wav", "u14.wav")]


@pytest.mark.parametrize("name", ["neutral", "sequence"])
def test_format_1(name):
    run, expected = STORED / name, pd.read_csv(STORED / name / "expected.csv")
    tables = [htkwrap.predict(run, AUDIO, system=system, jobs=1) for system in expected["system"].unique()]
    predicted = pd.concat(tables, ignore_index=True).drop(columns="file")
    pd.testing.assert_frame_equal(predicted, expected, atol=2e-3, check_dtype=False)
    assert (
        htkwrap.compare(run, run)["first"].tolist() == pd.read_csv(run / "results.csv")["value"][:1].tolist()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "has format 3"),
        ({"model": {"$type": "eval", "source": "1"}}, "damaged"),
        ({"model": {"$type": "Models", "file": "../../results.csv", "labels": []}}, "damaged"),
    ],
)
def test_only_our_own_types_are_built(change, message, tmp_path):
    index = shutil.copytree(STORED / "sequence/model", tmp_path / "model") / "model.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    with pytest.raises(htkwrap.HtkwrapError, match=message):
        htkwrap.predict(tmp_path, AUDIO)


def test_a_model_past_the_limit_is_refused_unread(tmp_path):
    with (shutil.copytree(STORED / "sequence/model", tmp_path / "model") / "arrays.npz").open("ab") as file:
        file.truncate(2**31)
    with pytest.raises(htkwrap.HtkwrapError, match="at most 1024 MB"):
        htkwrap.predict(tmp_path, AUDIO)


@pytest.mark.parametrize("name", ["neutral", "sequence"])
def test_format_2(name):
    run = STORED.with_name("format2") / name
    predicted = htkwrap.predict(run, AUDIO, jobs=1).drop(columns="file")
    pd.testing.assert_frame_equal(predicted, pd.read_csv(run / "expected.csv"), atol=2e-3, check_dtype=False)


def test_a_fresh_process_knows_every_tag():
    sources = "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py") if path.name != "stored.py")
    program = "import sys; from pathlib import Path; from htkwrap.runs import model; "
    program += "model.load_model(Path(sys.argv[1])); print(*model.FORMS)"
    known = subprocess.check_output([sys.executable, "-c", program, STORED / "neutral"], text=True).split()
    assert set(known) == set(re.findall(r'stored\(\s*"(\w+)"', sources))
