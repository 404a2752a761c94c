"""Emotion in speech: datasets, features, HMMs, measures and estimators, and experiments from recipes."""

from importlib import import_module
from typing import TYPE_CHECKING

from htkwrap.errors import HtkwrapError as HtkwrapError

# Each is imported on first use, so that the command line starts without the numerical libraries.
_PUBLIC = {
    "api": "check compare predict run",
    "data.dataset": "Dataset",
    "data.loading": "load pool",
    "data.derived.sequences": "join_rows splice",
    "data.audio.speech": "detect_speech",
    "estimators.ensembles": "ProductOfExperts TwoStage",
    "estimators.sequence.recogniser": "SequenceRecogniser",
    "evaluation.cross_validation": "CrossValidation cross_validate",
    "evaluation.splitter": "Splits",
    "features.encoder": "Encoder",
    "features.filter_banks": "Fbank Mfcc",
    "features.own": "FunctionFeatures",
    "features.prosody": "Prosody",
    "hmm.hmm_set": "HMMSet",
    "measures.base": "Measure",
    "measures.neutral": "NeutralModel",
    "measures.opensmile": "OpenSmile",
    "measures.own": "FunctionMeasure UserTable",
    "measures.per_speaker": "PerSpeaker",
    "measures.phones": "aligned_phones decoded_phones",
    "measures.pooled": "PooledFrames",
    "measures.reference": "PhoneClasses",
    "measures.voice": "VoiceStatistics",
    "runtime.context": "using",
}
_MODULES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = ["HtkwrapError", *_MODULES]

if TYPE_CHECKING:
    from htkwrap.api import check as check
    from htkwrap.api import compare as compare
    from htkwrap.api import predict as predict
    from htkwrap.api import run as run
    from htkwrap.data.audio.speech import detect_speech as detect_speech
    from htkwrap.data.dataset import Dataset as Dataset
    from htkwrap.data.derived.sequences import join_rows as join_rows
    from htkwrap.data.derived.sequences import splice as splice
    from htkwrap.data.loading import load as load
    from htkwrap.data.loading import pool as pool
    from htkwrap.estimators.ensembles import ProductOfExperts as ProductOfExperts
    from htkwrap.estimators.ensembles import TwoStage as TwoStage
    from htkwrap.estimators.sequence.recogniser import SequenceRecogniser as SequenceRecogniser
    from htkwrap.evaluation.cross_validation import CrossValidation as CrossValidation
    from htkwrap.evaluation.cross_validation import cross_validate as cross_validate
    from htkwrap.evaluation.splitter import Splits as Splits
    from htkwrap.features.encoder import Encoder as Encoder
    from htkwrap.features.filter_banks import Fbank as Fbank
    from htkwrap.features.filter_banks import Mfcc as Mfcc
    from htkwrap.features.own import FunctionFeatures as FunctionFeatures
    from htkwrap.features.prosody import Prosody as Prosody
    from htkwrap.hmm.hmm_set import HMMSet as HMMSet
    from htkwrap.measures.base import Measure as Measure
    from htkwrap.measures.neutral import NeutralModel as NeutralModel
    from htkwrap.measures.opensmile import OpenSmile as OpenSmile
    from htkwrap.measures.own import FunctionMeasure as FunctionMeasure
    from htkwrap.measures.own import UserTable as UserTable
    from htkwrap.measures.per_speaker import PerSpeaker as PerSpeaker
    from htkwrap.measures.phones import aligned_phones as aligned_phones
    from htkwrap.measures.phones import decoded_phones as decoded_phones
    from htkwrap.measures.pooled import PooledFrames as PooledFrames
    from htkwrap.measures.reference import PhoneClasses as PhoneClasses
    from htkwrap.measures.voice import VoiceStatistics as VoiceStatistics
    from htkwrap.runtime.context import using as using


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'htkwrap' has no attribute '{name}'")
    return getattr(import_module(f"htkwrap.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
