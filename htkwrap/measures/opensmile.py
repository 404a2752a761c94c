"""Computes openSMILE's standard sets of functionals, which are the field's usual baselines."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np

from htkwrap.audio import FULL_SCALE, map_utterances
from htkwrap.core.arrays import Arrays, Floats, Samples
from htkwrap.core.errors import InputError
from htkwrap.core.stored import stored
from htkwrap.data.dataset import Dataset
from htkwrap.features.extractor import Extractor
from htkwrap.measures.base import Measure, SpeechMeasure
from htkwrap.measures.settings import check_installed
from htkwrap.measures.table import Column, Table
from htkwrap.runtime.cache import digest_sources
from htkwrap.runtime.context import get_runtime

SETS = {"egemaps": "eGeMAPSv02", "compare": "ComParE_2016"}


TITLES = {"egemaps": "eGeMAPS v02 (Eyben et al., 2016)", "compare": "ComParE 2016 (Schuller et al., 2016)"}


@stored("opensmile", "name trim", version=2, added={"trim": False})
class OpenSmile(SpeechMeasure):
    """One of openSMILE's standard sets of functionals. It needs the extra `opensmile`.

    Args:
        name: `egemaps` for eGeMAPS v02, with 88 numbers; or `compare` for ComParE 2016, with 6,373.
        trim: Whether the silence at each utterance's ends is cut off first.

    >>> import htkwrap
    >>> from sklearn.pipeline import make_pipeline
    >>> baseline = make_pipeline(htkwrap.OpenSmile("egemaps"), htkwrap.Classifier("logistic"))
    """

    def __init__(self, name: str = "egemaps", trim: bool = True) -> None:
        self.name, self.trim = name, trim

    @classmethod
    def make_steps(
        cls, names: Sequence[str], streams: Mapping[str, Extractor], trim: bool
    ) -> dict[str, Measure]:
        return {f"opensmile_{name}": cls(name, trim) for name in names}

    @property
    def fingerprint(self) -> object:
        check_installed([self.name])
        return [self.name, self.trim, version("opensmile"), digest_sources("measures/opensmile.py")]

    def describe(self) -> str:
        return f"openSMILE (Eyben et al., 2010) gave the functionals of {TITLES[self.name]} ({self.name})."

    def table(self, data: Dataset) -> Table:
        def compute() -> Arrays:
            names = np.array(_make_smile(self.name).feature_names)
            rows = map_utterances(
                speech, partial(_compute_functionals, self.name, data.rate), f"Measuring {self.name}"
            )
            return {"names": names, "values": np.array(list(rows))}

        if self.name not in SETS:
            raise InputError(f"name is {self.name!r}: expected {' or '.join(SETS)}.")
        speech = self.trim_audio(data).speech
        arrays = get_runtime().cache.arrays("opensmile", speech.key, compute, self.fingerprint)
        return Table([Column(f"{self.name}.{name}", self.name) for name in arrays["names"]], arrays["values"])


@cache
def _make_smile(name: str) -> Any:
    import opensmile

    return opensmile.Smile(opensmile.FeatureSet[SETS[name]], opensmile.FeatureLevel.Functionals)


def _compute_functionals(name: str, rate: int, samples: Samples) -> Floats:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Segment too short")  # it then gives NaN, which counts as missing
        return np.asarray(
            _make_smile(name)(samples.astype(np.float32) / FULL_SCALE, rate), np.float32
        ).ravel()
