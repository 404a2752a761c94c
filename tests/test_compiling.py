"""Kernels compile once for each installation, and again when any that they may call has changed."""

import os
import shutil
import subprocess
import sys

import pytest

from htkwrap.core.shipped import PACKAGE

PROGRAM = (
    "from htkwrap.kernels.elementary import round_to_vectors as kernel; "
    "kernel(3); print(len(kernel.stats.cache_misses))"
)


@pytest.fixture
def compilations(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "htkwrap", ignore=shutil.ignore_patterns("__pycache__"))
    environment = os.environ | {
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path / "user"),
        "PYTHONPATH": "",
    }
    environment.pop("NUMBA_CACHE_DIR", None)
    return lambda: int(
        subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment)
    )


def test_in_a_package_folder_that_cannot_be_written(compilations, tmp_path):
    (tmp_path / "htkwrap/kernels/__pycache__").touch()  # unlike permissions, this stops root too
    assert [compilations(), compilations()] == [1, 0]


def test_after_an_edit_in_another_file(compilations, tmp_path):
    assert [compilations(), compilations()] == [1, 0]
    with (tmp_path / "htkwrap/kernels/compiled.py").open("a") as file:
        file.write("# edited\n")
    assert compilations() == 1
