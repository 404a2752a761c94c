"""As much of the container as can be tried without Docker or HTK."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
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
