"""The manual is true: its commands run, its keys are the schema's, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import key_tables
import pytest
import trees

import htkwrap
from htkwrap.data.synthesis import demo_emotions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ON_REAL_CORPORA = ROOT / "docs/results.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    return [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]


def test_the_keys_are_the_schemas():
    assert key_tables.PAGE.read_text("utf-8") == key_tables.page(), "run python tests/key_tables.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) and page != ON_REAL_CORPORA], ids=lambda page: page.name
)
def test_commands(page, tmp_path):
    """Those of `make` are only formed here, and `pip` is left out: CI runs the demo and the wheel."""
    demo_emotions(tmp_path / "recordings")
    shutil.copytree(tmp_path / "recordings/f1", tmp_path / "new_audio")
    trees.timit(tmp_path / "data/timit_sample")
    environment = {
        name: value for name, value in os.environ.items() if name not in ("HTKWRAP_DATA", "HTK_BIN")
    }
    environment["PATH"] = str(Path(sys.executable).parent)  # without HTK
    for program, *arguments in commands(page):
        if program == "make":
            command = ["make", "--dry-run", "--old-file=docker/HTK-3.4.1.tar.gz", *arguments]
            done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        elif program == "htkwrap":
            command = [sys.executable, "-m", "htkwrap", *arguments]
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        else:
            assert (program, arguments[0]) == ("pip", "install")
            continue
        assert done.returncode == 0, done.stderr
    for program in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)


def test_the_commands_for_real_corpora_pass_their_checks(shared):
    """Their scores are tested in methods/test_real_speech.py."""
    runs = [command for command in commands(ON_REAL_CORPORA) if command[:2] == ["htkwrap", "run"]]
    assert runs
    for _, _, *arguments in runs:
        subprocess.run(
            [sys.executable, "-m", "htkwrap", "check", *arguments, "--data", shared / "corpora"], check=True
        )


def test_the_example_recipe(tmp_path):
    (tmp_path / "example.yaml").write_text(blocks(key_tables.PAGE, "yaml")[0])
    assert htkwrap.check(tmp_path / "example.yaml", engine="builtin").to_numpy().sum() == 120
