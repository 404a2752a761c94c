"""Finding and starting programs. These are little shell scripts, not HTK."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from driving import install

from htkwrap.core.errors import EngineError, InputError
from htkwrap.hmm.engines import choose_engine
from htkwrap.htk.files import Templates
from htkwrap.htk.programs import TOOLS, Programs
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.workers import Workers


@pytest.fixture
def choose(monkeypatch, tmp_path):
    monkeypatch.delenv("HTK_BIN", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    return lambda choice: choose_engine(choice, Templates(), Workers(), Cache(tmp_path)).name


def test_auto_takes_htk_from_path(choose, tmp_path):
    assert choose("auto") == "built-in"
    install(tmp_path / "path")
    assert [choose(each) for each in ("auto", "htk", "builtin")] == ["HTK 0.1", "HTK 0.1", "built-in"]


def test_htk_bin_comes_before_path(choose, monkeypatch, tmp_path):
    install(tmp_path / "path")
    install(tmp_path / "my htk")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for spelling in ("~/my htk", "my htk"):
        monkeypatch.setenv("HTK_BIN", spelling)
        assert Programs.find().paths["HCopy"] == str(tmp_path / "my htk/HCopy")


def test_a_partial_installation_is_named(choose, monkeypatch, tmp_path):
    folder = install(tmp_path / "path", tools=TOOLS[:3])
    assert choose("auto") == "built-in"
    with pytest.raises(InputError, match=r"lacks HTK's HHEd, HVite\..*--engine builtin"):
        choose("htk")
    monkeypatch.setenv("HTK_BIN", folder)
    with pytest.raises(InputError, match="which lacks HHEd, HVite"):
        choose("auto")
    assert choose("builtin") == "built-in"


def test_the_version_is_asked_once(choose, tmp_path):
    program = Path(install(tmp_path / "path"), "HVite")
    program.write_text(f"#!/bin/sh\necho asked >> {tmp_path}/calls; echo HVite 0.2")
    assert [choose("auto") for _ in range(3)] == ["HTK 0.2"] * 3
    assert (tmp_path / "calls").read_text() == "asked\n"


def test_an_unknown_engine(choose):
    with pytest.raises(InputError, match="not 'kaldi'"):
        choose("kaldi")


def test_a_program_for_another_machine(choose, tmp_path):
    Path(install(tmp_path / "path"), "HVite").write_bytes(b"\0\0\0\0")
    with pytest.raises(EngineError, match="HVite does not start"):
        choose("auto")


def test_no_shell_no_hconfig_and_one_log(monkeypatch, tmp_path):
    monkeypatch.setenv("HTK_BIN", install(tmp_path / "bin", 'echo "$@" "${HCONFIG-unset}"; pwd >&2'))
    monkeypatch.setenv("HCONFIG", "behind.cfg")
    assert Programs.find().run(["HVite", "-l", "*"], tmp_path / "log") == (0, f"-l * unset\n{tmp_path}\n")
    assert (tmp_path / "log").read_text().startswith(f"$ HVite -l '*'\n-l * unset\n{tmp_path}\nexit 0 after")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties a child's life to its parent's")
def test_kill_9_leaves_no_child(monkeypatch, tmp_path):
    # Each child holds a named pipe open, which therefore ends only when all of them are gone.
    os.mkfifo(tmp_path / "pipe")
    child = "import os, time; os.write(1, b'up'); time.sleep(20); print('survived')"
    script = f"exec {shlex.join([sys.executable, '-c', child])} >pipe"
    monkeypatch.setenv("HTK_BIN", install(tmp_path / "bin", script))
    program = """
from pathlib import Path
from htkwrap.htk.programs import Programs
from htkwrap.runtime.workers import Workers
programs = Programs.find()
list(Workers(2).map(lambda log: programs.run(["HVite"], Path(log)), ["a", "b"]))
"""
    with (
        subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as parent,
        (tmp_path / "pipe").open() as pipe,
    ):
        assert pipe.read(4) == "upup"
        parent.kill()
        assert pipe.read() == ""
