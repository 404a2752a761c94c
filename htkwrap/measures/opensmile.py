"""openSMILE's standard sets of functionals, the field's usual baselines."""

import warnings
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np

from htkwrap.audio import FULL_SCALE, Samples
from htkwrap.audio.mapping import per_utterance
from htkwrap.core.arrays import Arrays, Floats
from htkwrap.core.errors import InputError
from htkwrap.core.stored import stored
from htkwrap.data.dataset import Dataset
from htkwrap.measures.base import SpeechMeasure
from htkwrap.measures.settings import check_installed
from htkwrap.measures.table import Column, Table
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import source_digest

SETS = {"egemaps": "eGeMAPSv02", "compare": "ComParE_2016"}


@stored("opensmile", "name trim", version=2, added={"trim": False})
class OpenSmile(SpeechMeasure):
    """`egemaps` (eGeMAPS v02, 88 numbers) or `compare` (ComParE 2016, 6,373). Needs the extra `opensmile`."""

    def __init__(self, name: str = "egemaps", trim: bool = True) -> None:
        self.name, self.trim = name, trim

    @property
    def fingerprint(self) -> object:
        check_installed([self.name])
        return [self.name, self.trim, version("opensmile"), source_digest("measures/opensmile.py")]

    def table(self, data: Dataset) -> Table:
        def compute() -> Arrays:
            names = np.array(_extractor(self.name).feature_names)
            rows = per_utterance(
                speech, partial(_functionals, self.name, data.rate), f"Measuring {self.name}"
            )
            return {"names": names, "values": np.array(list(rows))}

        if self.name not in SETS:
            raise InputError(f"name is {self.name!r}: expected {' or '.join(SETS)}.")
        speech = self.trim_audio(data).speech
        arrays = current().cache.arrays("opensmile", speech.key, compute, self.fingerprint)
        return Table([Column(f"{self.name}.{name}", self.name) for name in arrays["names"]], arrays["values"])


@cache
def _extractor(name: str) -> Any:
    import opensmile

    return opensmile.Smile(opensmile.FeatureSet[SETS[name]], opensmile.FeatureLevel.Functionals)


def _functionals(name: str, rate: int, samples: Samples) -> Floats:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Segment too short")  # it then gives NaN, which counts as missing
        return np.asarray(_extractor(name)(samples.astype(np.float32) / FULL_SCALE, rate), np.float32).ravel()
