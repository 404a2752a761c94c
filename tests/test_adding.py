"""What the manual says a new measure takes, one file and one line, is all that it takes."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

import htkwrap

ROOT = Path(__file__).parents[1]


def test_the_measure_that_the_manual_adds_is_tested_saved_and_applied(tmp_path):
    manual = (ROOT / "docs/architecture.md").read_text("utf-8")
    half_written = shutil.ignore_patterns("*.tmp.*")  # kernels that another process is compiling
    for folder in ("htkwrap", "recipes", "templates"):
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True, ignore=half_written)
    measures = tmp_path / "htkwrap/measures"
    (measures / "length.py").write_text(
        re.search(r"```python\n(from htkwrap.core.stored.*?)```", manual, re.S)[1]
    )
    line = re.search(r'its line is `("length".*?)`', manual)[1]
    settings = (measures / "settings.py").read_text("utf-8")
    (measures / "settings.py").write_text(
        settings.replace("AUDIO_MEASURES = {", f"AUDIO_MEASURES = {{{line},"), "utf-8"
    )

    def run_copy(*arguments):
        subprocess.run([sys.executable, "-m", "htkwrap", *arguments], cwd=tmp_path, check=True)

    run_copy(
        "run", "demo", "--set", "measures=length", "--set", "protocols.paper=null", "--engine", "builtin"
    )
    scores = pd.read_csv(tmp_path / "runs/demo/scores.csv")
    assert scores["length.seconds"].between(0.1, 10).all()
    audio = htkwrap.load("csv", "demo_emotions").to_frame()["path"][0]
    run_copy("predict", "runs/demo", audio, "--out", "answers.csv")
    assert pd.read_csv(tmp_path / "answers.csv")["predicted"].notna().all()
