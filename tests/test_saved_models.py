"""What users stored with a release opens in every later one."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import recording

import htkwrap
from htkwrap.core.shipped import PACKAGE
from htkwrap.core.stored import FORMS, Form
from htkwrap.model import storage
from htkwrap.runtime.cache import digest_file

STORED = Path(__file__).parent / "data" / "format1"
AUDIO = [recording.FOLDER / "wav" / name for name in ("u13.wav", "u14.wav")]


@pytest.mark.parametrize("name", ["neutral", "sequence"])
def test_format_1(name):
    run, expected = STORED / name, pd.read_csv(STORED / name / "expected.csv")
    tables = [htkwrap.predict(run, AUDIO, system=system, jobs=1) for system in expected["system"].unique()]
    predicted = pd.concat(tables, ignore_index=True).drop(columns="file")
    pd.testing.assert_frame_equal(predicted, expected, atol=2e-3, check_dtype=False)
    assert (
        htkwrap.compare(run, run)["first"].round(2).tolist()
        == pd.read_csv(run / "results.csv")["value"][:1].tolist()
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


@dataclass
class Holder:
    held: object
    added: int = 0


@pytest.fixture
def save(monkeypatch):
    def saved(folder, held, keys=("held",), version=1):
        monkeypatch.setitem(FORMS, "holder", Form("holder", Holder, {key: key for key in keys}, version, {}))
        storage.save(folder, Holder(held, 7))
        return folder

    return saved


def test_a_model_of_over_a_gigabyte_loads(save, tmp_path):
    folder = save(tmp_path / "model", np.broadcast_to(np.float32(3), 2**28 + 1))
    held = storage.load(folder, Holder)[0].held
    shutil.rmtree(folder)
    assert (held.nbytes, held[-1]) == (2**30 + 4, 3)


def test_arrays_that_would_expand_are_refused(tmp_path):
    folder = shutil.copytree(STORED / "sequence/model", tmp_path / "model")
    np.savez_compressed(folder / "arrays.npz", arr_0=np.zeros(10**6))
    index = json.loads((folder / "model.json").read_text())
    index["digests"]["arrays.npz"] = digest_file(folder / "arrays.npz")
    (folder / "model.json").write_text(json.dumps(index))
    with pytest.raises(htkwrap.HtkwrapError, match="would expand"):
        htkwrap.predict(tmp_path, AUDIO)


def test_every_version_up_to_the_classs_own_loads(save, tmp_path):
    old, new = save(tmp_path / "old", "a"), save(tmp_path / "new", "a", ("held", "added"), version=2)
    assert [storage.load(each, Holder)[0] for each in (old, new)] == [Holder("a", 0), Holder("a", 7)]
    FORMS["holder"] = FORMS["holder"]._replace(version=1)
    with pytest.raises(htkwrap.HtkwrapError, match="version 2 of holder, and this htkwrap reads up to 1"):
        storage.load(new, Holder)


@pytest.mark.parametrize("name", ["neutral", "sequence", "trimmed"])
def test_format_2(name):
    run = STORED.with_name("format2") / name
    predicted = htkwrap.predict(run, AUDIO, jobs=1).drop(columns="file")
    pd.testing.assert_frame_equal(predicted, pd.read_csv(run / "expected.csv"), atol=2e-3, check_dtype=False)


def test_a_fresh_process_knows_every_tag():
    sources = "".join(
        path.read_text("utf-8") for path in PACKAGE.rglob("*.py") if path.name != "core/stored.py"
    )
    program = "import sys; import htkwrap.core.stored; "
    program += "htkwrap.Model.load(sys.argv[1]); print(*htkwrap.core.stored.FORMS)"
    known = subprocess.check_output([sys.executable, "-c", program, STORED / "neutral"], text=True).split()
    assert set(known) == set(re.findall(r'stored\(\s*"(\w+)"', sources))
