"""Emotion in speech: datasets, features, HMMs, measures and estimators, and experiments from recipes."""

from importlib import import_module
from typing import TYPE_CHECKING

from htkwrap.core.errors import HtkwrapError as HtkwrapError

# Each is imported on first use, so that the command line starts without the numerical libraries.
_PUBLIC = {
    "api": "check compare estimator predict run",
    "data.dataset": "Dataset load",
    "data.pooling": "pool",
    "data.splicing": "join_rows splice",
    "audio.speech": "detect_speech",
    "classifiers.estimators": "Classifier ProductOfExperts Regressor TwoStage",
    "sequence.recogniser": "SequenceRecogniser",
    "model.cross_validation": "cross_validate",
    "evaluation.results": "CrossValidation",
    "model.model": "Model",
    "evaluation.folds": "Splits",
    "features.encoder": "Encoder",
    "features.filter_banks": "Fbank Mfcc Plp",
    "features.own": "FunctionFeatures",
    "features.prosody": "Prosody",
    "hmm.hmm_set": "HMMSet",
    "measures.base": "Measure",
    "measures.neutral": "NeutralModel",
    "measures.opensmile": "OpenSmile",
    "measures.own": "FunctionMeasure UserTable",
    "measures.speakers": "PerSpeaker",
    "measures.neutral_hmms": "aligned_phones decoded_phones",
    "measures.pooled": "PooledFrames",
    "measures.settings": "PhoneClasses",
    "measures.voice": "VoiceStatistics",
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
    from htkwrap.classifiers.estimators import Classifier as Classifier
    from htkwrap.classifiers.estimators import ProductOfExperts as ProductOfExperts
    from htkwrap.classifiers.estimators import Regressor as Regressor
    from htkwrap.classifiers.estimators import TwoStage as TwoStage
    from htkwrap.data.dataset import Dataset as Dataset
    from htkwrap.data.dataset import load as load
    from htkwrap.data.pooling import pool as pool
    from htkwrap.data.splicing import join_rows as join_rows
    from htkwrap.data.splicing import splice as splice
    from htkwrap.evaluation.folds import Splits as Splits
    from htkwrap.evaluation.results import CrossValidation as CrossValidation
    from htkwrap.features.encoder import Encoder as Encoder
    from htkwrap.features.filter_banks import Fbank as Fbank
    from htkwrap.features.filter_banks import Mfcc as Mfcc
    from htkwrap.features.filter_banks import Plp as Plp
    from htkwrap.features.own import FunctionFeatures as FunctionFeatures
    from htkwrap.features.prosody import Prosody as Prosody
    from htkwrap.hmm.hmm_set import HMMSet as HMMSet
    from htkwrap.measures.base import Measure as Measure
    from htkwrap.measures.neutral import NeutralModel as NeutralModel
    from htkwrap.measures.neutral_hmms import aligned_phones as aligned_phones
    from htkwrap.measures.neutral_hmms import decoded_phones as decoded_phones
    from htkwrap.measures.opensmile import OpenSmile as OpenSmile
    from htkwrap.measures.own import FunctionMeasure as FunctionMeasure
    from htkwrap.measures.own import UserTable as UserTable
    from htkwrap.measures.pooled import PooledFrames as PooledFrames
    from htkwrap.measures.settings import PhoneClasses as PhoneClasses
    from htkwrap.measures.speakers import PerSpeaker as PerSpeaker
    from htkwrap.measures.voice import VoiceStatistics as VoiceStatistics
    from htkwrap.model.cross_validation import cross_validate as cross_validate
    from htkwrap.model.model import Model as Model
    from htkwrap.runtime.context import using as using
    from htkwrap.sequence.recogniser import SequenceRecogniser as SequenceRecogniser


def __getattr__(name: str) -> object:
    if name in ("data", "htk"):  # the public packages
        return import_module(f"htkwrap.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'htkwrap' has no attribute '{name}'")
    return getattr(import_module(f"htkwrap.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
