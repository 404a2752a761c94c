"""A user's study, small enough to be checked or run many times."""

import csv
import io
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import pytest

import htkwrap
from htkwrap.cli.commands import app
from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.runtime.cache import Cache

NEUTRAL = """\
extends: demo
corpus: {path: labels.csv}
features: {mfcc: null}
model: {mixtures: 1, passes: 1}
tasks: {binary: null, four: all}
protocols: {paper: null}
"""
SEQUENCE = """\
extends: demo_sequence
corpus: {path: labels.csv}
model: {passes: 1}
systems: {female: null, male: null}
decoding: {penalty: -50, bigram_weight: 0}
protocols: {paper: null}
"""


class Study:
    """Three speakers of a demo's corpus. Change `rows`, then use `recipe`."""

    def __init__(self, folder, text=NEUTRAL):
        name = "demo_sequences" if text == SEQUENCE else "demo_emotions"
        source = Cache.default().step("synthesis", name, SYNTHETIC[name])
        speakers = ("f1", "f2", "m1")
        for speaker in speakers:
            shutil.copytree(source / speaker, folder / speaker)
        with (source / "labels.csv").open() as file:
            self.rows = [row for row in csv.DictReader(file) if row["speaker"] in speakers]
        self.folder, self.text = folder, text

    def audio(self, row):
        return self.folder / self.rows[row]["path"]

    @property
    def recipe(self):
        write_rows(self.folder / "labels.csv", self.rows)
        (self.folder / "study.yaml").write_text(self.text, "utf-8")
        return self.folder / "study.yaml"

    def check(self, settings=()):
        return htkwrap.check(self.recipe, engine="builtin", settings=dict(settings))

    def faults(self, settings=()):
        with pytest.raises(htkwrap.HtkwrapError) as error:
            self.check(settings)
        return str(error.value)

    def run(self, settings=()):
        htkwrap.run(self.recipe, out=self.folder / "out", engine="builtin", jobs=1, settings=dict(settings))
        return self.folder / "out"


class Reply(NamedTuple):
    out: str
    err: str
    error: str


def cli(*arguments):
    """In this process. Any exception that the user would see as a traceback gets through."""
    out, err, message = io.StringIO(), io.StringIO(), ""
    with redirect_stdout(out), redirect_stderr(err), patch.object(sys, "excepthook", sys.excepthook):
        try:
            app(list(map(str, arguments)), standalone_mode=False)
        except htkwrap.HtkwrapError as error:
            message = str(error)
    return Reply(out.getvalue(), err.getvalue(), message)


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
