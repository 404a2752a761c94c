"""Shorthand for the tests of corpus readers."""

import numpy as np
import soundfile

from htkwrap.core.errors import Findings
from htkwrap.data.reading import read_corpus
from htkwrap.data.sources import Corpus


def examine(format, path, kind=Corpus, **keys):
    findings = Findings()
    return read_corpus(kind(format=format, path=str(path), **keys), path, findings), findings


def read(format, path, kind=Corpus, **keys):
    """The utterances of a corpus that must be free of faults."""
    utterances, findings = examine(format, path, kind, **keys)
    assert findings.faults == []
    return utterances


def faults(format, path, kind=Corpus, **keys):
    return "\n".join(examine(format, path, kind, **keys)[1].faults)


def lay(folder, *empty, texts={}):  # noqa: B006
    """Writes files. Readers open no audio, so empty ones do for that."""
    for name, text in (dict.fromkeys(empty, "") | texts).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8", newline="")
    return folder


def table(folder, *lines):
    return lay(folder, texts={"t.csv": "\n".join(lines)}) / "t.csv"


def tone(path, seconds=1.0, rate=16000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.3 * np.sin(np.arange(round(seconds * rate)) / 9), rate)
