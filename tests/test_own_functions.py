"""A changed function of the user's gets another key in the cache, even under its old version."""

import subprocess
import sys

import numpy as np
import pytest

import htkwrap
from htkwrap.runtime.functions import function_digest

HEAD = "import functools, threading, numpy as np, pandas as pd\nbig = np.zeros(5000); big[2500] = VALUE\n"
SOURCES = {
    "constant": "f = lambda x: VALUE",
    "helper of a helper": "def a(): return VALUE\ndef b(): return a()\nf = lambda x: b()",
    "helper's default": "def a(k=VALUE): return k\nf = lambda x: a()",
    "global in an inner function": "K = VALUE\ndef f(x): return (lambda: K)()",
    "array in a dict": "d = {'w': big}\nf = lambda x: d",
    "data frame": "t = pd.DataFrame(big)\nf = lambda x: t",
    "partial": "f = functools.partial(np.dot, b=big)",
    "bound method": "class A:\n def m(self, x): return self.k\na = A(); a.k = VALUE; f = a.m",
    "callable's code": "class A:\n def __call__(self, x): return VALUE\nf = A()",
    "inherited": "class A:\n k = VALUE\nclass B(A):\n def __call__(self, x): return self.k\nf = B()",
    "decorated": "@functools.cache\ndef g(): return VALUE\nf = lambda x: g()",
    "recursive, with a lock": "lock = threading.Lock()\ndef f(x): return lock and f(VALUE)",
}


def key(source, value):
    exec((HEAD + source).replace("VALUE", str(value)), names := {"__name__": "__main__"})
    return function_digest(names["f"], 1)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_the_key_follows_what_the_function_reaches(source):
    assert key(source, 1) == key(source, 1) != key(source, 2)


def test_the_key_holds_in_another_interpreter():
    script = "from htkwrap.runtime.functions import *\nclass A:\n def __call__(self): return io\n"
    command = [sys.executable, "-c", script + "print(function_digest(A(), 1))"]
    assert subprocess.check_output(command) == subprocess.check_output(command) != b"None\n"


def test_measures_keep_their_columns():
    data = htkwrap.load("csv", "demo_emotions")[:2]
    first = len(data.waveform(0))
    measure = htkwrap.FunctionMeasure(lambda x, rate: {"a" if len(x) == first else "b": np.std(x)}, version=1)
    measure.transform(data[:1])
    with pytest.raises(htkwrap.HtkwrapError, match="same measures"):
        measure.transform(data)
