"""Emotion in speech: datasets, features, HMMs, measures and estimators, and experiments from recipes."""

from importlib import import_module
from typing import TYPE_CHECKING

from htkwrap.errors import HtkwrapError as HtkwrapError

# Each is imported on first use, so that the command line starts without the numerical libraries.
_PUBLIC = {
    "api": "check compare estimator predict run",
    "corpora.dataset": "Dataset",
    "corpora.loading": "load pool",
    "corpora.joining": "join_rows splice",
    "audio.speech": "detect_speech",
    "utterance.estimators": "Classifier ProductOfExperts Regressor TwoStage",
    "sequence.recogniser": "SequenceRecogniser",
    "cross_validation": "cross_validate",
    "evaluation.results": "CrossValidation",
    "model.model": "Model",
    "evaluation.planning": "Splits",
    "features.encoder": "Encoder",
    "features.filter_banks": "Fbank Mfcc Plp",
    "features.own": "FunctionFeatures",
    "features.prosody": "Prosody",
    "hmm.hmm_set": "HMMSet",
    "utterance.measures.base": "Measure",
    "utterance.measures.neutral": "NeutralModel",
    "utterance.measures.opensmile": "OpenSmile",
    "utterance.measures.own": "FunctionMeasure UserTable",
    "utterance.speakers": "PerSpeaker",
    "utterance.measures.phones": "aligned_phones decoded_phones",
    "utterance.measures.pooled": "PooledFrames",
    "utterance.measures.reference": "PhoneClasses",
    "utterance.measures.voice": "VoiceStatistics",
    "runtime.context": "using",
}
_MODULES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = ["HtkwrapError", *_MODULES]

if TYPE_CHECKING:
    from htkwrap.api import check as check
    from htkwrap.api import compare as compare
    from htkwrap.api import estimator as estimator
    from htkwrap.api import predict as predict
    from htkwrap.api import run as run
    from htkwrap.audio.speech import detect_speech as detect_speech
    from htkwrap.corpora.dataset import Dataset as Dataset
    from htkwrap.corpora.joining import join_rows as join_rows
    from htkwrap.corpora.joining import splice as splice
    from htkwrap.corpora.loading import load as load
    from htkwrap.corpora.loading import pool as pool
    from htkwrap.cross_validation import cross_validate as cross_validate
    from htkwrap.evaluation.planning import Splits as Splits
    from htkwrap.evaluation.results import CrossValidation as CrossValidation
    from htkwrap.features.encoder import Encoder as Encoder
    from htkwrap.features.filter_banks import Fbank as Fbank
    from htkwrap.features.filter_banks import Mfcc as Mfcc
    from htkwrap.features.filter_banks import Plp as Plp
    from htkwrap.features.own import FunctionFeatures as FunctionFeatures
    from htkwrap.features.prosody import Prosody as Prosody
    from htkwrap.hmm.hmm_set import HMMSet as HMMSet
    from htkwrap.model.model import Model as Model
    from htkwrap.runtime.context import using as using
    from htkwrap.sequence.recogniser import SequenceRecogniser as SequenceRecogniser
    from htkwrap.utterance.estimators import Classifier as Classifier
    from htkwrap.utterance.estimators import ProductOfExperts as ProductOfExperts
    from htkwrap.utterance.estimators import Regressor as Regressor
    from htkwrap.utterance.estimators import TwoStage as TwoStage
    from htkwrap.utterance.measures.base import Measure as Measure
    from htkwrap.utterance.measures.neutral import NeutralModel as NeutralModel
    from htkwrap.utterance.measures.opensmile import OpenSmile as OpenSmile
    from htkwrap.utterance.measures.own import FunctionMeasure as FunctionMeasure
    from htkwrap.utterance.measures.own import UserTable as UserTable
    from htkwrap.utterance.measures.phones import aligned_phones as aligned_phones
    from htkwrap.utterance.measures.phones import decoded_phones as decoded_phones
    from htkwrap.utterance.measures.pooled import PooledFrames as PooledFrames
    from htkwrap.utterance.measures.reference import PhoneClasses as PhoneClasses
    from htkwrap.utterance.measures.voice import VoiceStatistics as VoiceStatistics
    from htkwrap.utterance.speakers import PerSpeaker as PerSpeaker


def __getattr__(name: str) -> object:
    if name in ("data", "htk"):  # the public packages
        return import_module(f"htkwrap.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'htkwrap' has no attribute '{name}'")
    return getattr(import_module(f"htkwrap.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
