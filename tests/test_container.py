"""As much of the container as can be tried without Docker or HTK."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()


@pytest.fixture
def make(tmp_path):
    """In a folder with only the Makefile, and a `docker` that notes its arguments."""
    checkout, docker = tmp_path / "my checkout", tmp_path / "docker"
    (checkout / "docker").mkdir(parents=True)
    shutil.copy(ROOT / "Makefile", checkout)
    docker.write_text('#!/bin/sh\nprintf "<%s>" "$@"\n')
    docker.chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    return lambda *goals: subprocess.run(
        ["make", "-s", *goals], cwd=checkout, env=environment, capture_output=True, text=True
    )


def test_without_the_archive_make_says_where_to_get_it(make):
    done = make("docker")
    assert done.returncode
    assert "https://htk.eng.cam.ac.uk/register.shtml" in done.stdout
    assert "<build>" not in done.stdout


def test_a_run_is_the_callers_with_its_data_read_only(make, tmp_path):
    checkout = tmp_path / "my checkout"
    (checkout / "docker/HTK-3.4.1.tar.gz").touch()
    called = make("recipe=busso_ema", "docker=1", "data=my data").stdout
    assert called.startswith("<build>")
    assert f"<--user><{os.getuid()}:{os.getgid()}>" in called
    assert f"<{checkout}/my data:/data:ro>" in called
    assert f"<{checkout}/runs:/work/runs>" in called
    assert called.endswith("<run><busso_ema><--engine><htk>")


def test_make_names_a_python_that_is_too_old_before_it_creates_anything(make, tmp_path):
    checkout = tmp_path / "my checkout"
    for name in ("pyproject.toml", "requirements.lock"):
        shutil.copy(ROOT / name, checkout)
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.version_info = (3, 10)\nsys.version = '3.10.4 '"
    )
    done = make(f"PYTHON=PYTHONPATH={tmp_path} {sys.executable}")
    oldest = PROJECT["project"]["requires-python"].removeprefix(">=")
    assert done.returncode
    assert f"needs Python {oldest} or later, and {sys.executable} is 3.10.4" in done.stderr
    assert not (checkout / ".venv").exists()


def test_the_sdist_leaves_out_the_ready_model_which_has_a_licence_of_its_own():
    excluded = PROJECT["tool"]["hatch"]["build"]["targets"]["sdist"]["exclude"]
    assert (ROOT / "models/general/LICENSE").is_file()
    assert "/models" in excluded


def test_the_image_fetches_no_htk_and_ends_with_the_doctor():
    assert not re.search(r"://|wget|curl|git clone", DOCKERFILE)
    assert re.search(r"BASE=python:\d+\.\d+\.\d+-", DOCKERFILE)
    assert "-O2" in re.search(r'CFLAGS="(.*)"', DOCKERFILE)[1]
    assert "htkwrap doctor" in DOCKERFILE.splitlines()[-1]


def test_the_package_runs_from_the_files_that_the_image_copies(tmp_path):
    allowed = (ROOT / ".dockerignore").read_text().split()
    for names in re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE):
        for name in names.split():
            assert f"!{name}" in allowed
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    command = [sys.executable, "-m", "htkwrap", "check", "demo", "--engine", "builtin"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).endswith("No faults.\n")
