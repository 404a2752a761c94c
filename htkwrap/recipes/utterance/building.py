"""From a recipe's names to the estimator of each system."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.pipeline import FeatureUnion

from htkwrap.classifiers.estimators import Classifier, Learner, RecipePipeline, Regressor
from htkwrap.data.dataset import Dataset
from htkwrap.evaluation.folds import USUAL_COUNT
from htkwrap.features.encoder import Encoder
from htkwrap.measures.base import Measure
from htkwrap.measures.neutral import NeutralModel
from htkwrap.measures.neutral_hmms import aligned_phones, decoded_phones
from htkwrap.measures.opensmile import OpenSmile
from htkwrap.measures.own import UserTable
from htkwrap.measures.pooled import PooledFrames
from htkwrap.measures.settings import NEUTRAL, OPENSMILE, VOICE
from htkwrap.measures.voice import VoiceStatistics
from htkwrap.recipes.utterance.plan import SavedModel
from htkwrap.recipes.utterance.reference import ReferenceData, SideInputs
from htkwrap.recipes.utterance.settings import System, UtteranceRecipe
from htkwrap.utterance.saved import SavedClassifier, SavedMeasures, SavedRegressor


def pipelines(
    recipe: UtteranceRecipe,
    reference: ReferenceData,
    side: SideInputs,
    saved: Mapping[str, SavedModel],
    numeric: bool = False,
) -> dict[str, RecipePipeline]:
    """By system. Each has the steps `measures`, and `classifier` or else `regressor`."""
    speech, protocol = _with_phone_times(recipe, reference), recipe.protocols[recipe.main_protocol]

    def steps(name: str, system: System) -> list[tuple[str, Any]]:
        measures = (
            {"saved": SavedMeasures(model.system, model.rate, model.telephone, model.synthetic)}
            if (model := saved.get(name))
            else _measures(recipe, system, reference, speech, side)
        )
        head = (regressor if numeric else _classifier)(recipe, system, model)
        return [
            ("measures", FeatureUnion(list(measures.items()))),
            ("regressor" if numeric else "classifier", head),
        ]

    return {
        name: RecipePipeline(
            steps(name, system),
            augment=None if system.saved and not system.adapt else recipe.augment,
            protocol=protocol.model_dump(exclude_defaults=True),
            hold_out=recipe.hold_out,
            for_targets=regressor(recipe, system, saved.get(name))
            if recipe.targets and not numeric
            else None,
            neutral_emotion=recipe.neutral,
            enrol=min((keys.enrol for keys in recipe.protocols.values() if keys.enrol), default=USUAL_COUNT),
            seed=recipe.seed,
        )
        for name, system in recipe.full_systems.items()
    }


def regressor(recipe: UtteranceRecipe, system: System, model: SavedModel | None) -> Learner:
    if model:
        return SavedRegressor(model.system, system.adapt)
    keys = system.regressor or recipe.regressor
    name = keys.name if keys.estimator is None else keys.estimator
    return Regressor(name, keys.settings.model_dump(exclude_none=True), grid=keys.grid, seed=recipe.seed)


def _classifier(recipe: UtteranceRecipe, system: System, model: SavedModel | None) -> Learner:
    if model:
        return SavedClassifier(model.system, system.adapt)
    keys = system.classifier or recipe.classifier
    # A task may call its neutral class otherwise. That class comes first, which is the default.
    names_neutral = recipe.neutral != "neutral" and all(
        not classes or recipe.neutral in classes for classes in recipe.tasks.values()
    )
    return Classifier(
        keys.name if keys.estimator is None else keys.estimator,
        keys.settings.model_dump(exclude_none=True),
        grid=keys.grid,
        combine=keys.combine,
        stages=keys.stages,
        priors=keys.priors,
        neutral=recipe.neutral if keys.stages == 2 and names_neutral else None,
        seed=recipe.seed,
    )


def _measures(
    recipe: UtteranceRecipe,
    system: System,
    reference: ReferenceData,
    speech: Dataset | None,
    side: SideInputs,
) -> dict[str, Measure]:
    """By their names in the union. A neutral model goes by its stream's."""

    def among(known: Sequence[str]) -> list[str]:
        return [name for name in dict.fromkeys(system.named_measures) if name in known]

    trim, measures = recipe.audio.trim, dict[str, Measure]()
    modelled = [stream for stream in system.features if stream in recipe.modelled_streams and among(NEUTRAL)]
    for stream in modelled:
        measures[_step(stream)] = NeutralModel(
            reference.hmms.get(stream, speech),
            recipe.features[stream],
            measures=among(NEUTRAL),
            classes=recipe.reference,
            level=recipe.audio.level,
            tau=recipe.adaptation.tau if recipe.adaptation else None,
            neutral=recipe.neutral,
            own_neutral=recipe.reference.own_neutral,
            spoken=side.spoken,
            missing="nan",
            prefix=f"{stream}." * (len(modelled) > 1),
            trim=trim,
            **({} if stream in reference.hmms else recipe.model.model_dump()),
        )
    if kinds := among(VOICE):
        measures["voice_statistics"] = VoiceStatistics(kinds, trim)
    encoders = {name: each for name in system.features if isinstance(each := recipe.features[name], Encoder)}
    for stream, encoder in encoders.items() if among(["pooled"]) else ():
        measures[f"pooled_{_step(stream)}"] = PooledFrames(encoder, stream * (len(encoders) > 1), trim)
    measures |= {f"opensmile_{name}": OpenSmile(name, trim) for name in among(OPENSMILE)}
    if among(["table"]):
        measures["user_table"] = UserTable(side.table)
    own = [measure for measure in system.measures if isinstance(measure, Measure)]
    return measures | {f"own_measure_{number}": each for number, each in enumerate(own, 1)}


def _step(stream: str) -> str:
    """To scikit-learn, two underscores lead to a parameter."""
    return stream.replace("__", "_-")


def _with_phone_times(recipe: UtteranceRecipe, reference: ReferenceData) -> Dataset | None:
    speech, start_from, spoken, _, aligner = reference
    if speech and spoken:
        return aligned_phones(speech, spoken, recipe.reference, aligner)
    if speech and start_from:
        return decoded_phones(speech, start_from, recipe.reference)
    return speech
