"""Builds the scikit-learn pipeline of each system that a recipe names."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.pipeline import FeatureUnion

from htkwrap.classifiers.estimators import Classifier, Learner, RecipePipeline, Regressor
from htkwrap.data.dataset import Dataset
from htkwrap.evaluation.folds import USUAL_COUNT
from htkwrap.measures.base import Measure
from htkwrap.measures.neutral import NeutralModel
from htkwrap.measures.neutral_hmms import aligned_phones, decoded_phones
from htkwrap.measures.own import UserTable
from htkwrap.measures.settings import AUDIO_MEASURES, NEUTRAL, import_measure
from htkwrap.recipes.utterance.plan import SavedModel
from htkwrap.recipes.utterance.reference import ReferenceData, SideInputs
from htkwrap.recipes.utterance.settings import System, UtteranceRecipe
from htkwrap.utterance.saved import SavedClassifier, SavedMeasures, SavedRegressor


def build_pipelines(
    recipe: UtteranceRecipe,
    reference: ReferenceData,
    side: SideInputs,
    saved: Mapping[str, SavedModel],
    numeric: bool = False,
) -> dict[str, RecipePipeline]:
    """Build each system's pipeline.

    Its steps are `measures` and then `classifier`, or `regressor` if it is `numeric`.
    """
    speech, protocol = _time_reference(recipe, reference), recipe.protocols[recipe.main_protocol]

    def build_steps(name: str, system: System) -> list[tuple[str, Any]]:
        measures = (
            {"saved": SavedMeasures(model.system, model.rate, model.telephone, model.synthetic)}
            if (model := saved.get(name))
            else _build_measures(recipe, system, reference, speech, side)
        )
        head = (_build_regressor if numeric else _build_classifier)(recipe, system, model)
        return [
            ("measures", FeatureUnion(list(measures.items()))),
            ("regressor" if numeric else "classifier", head),
        ]

    return {
        name: RecipePipeline(
            build_steps(name, system),
            augment=None if system.saved and not system.adapt else recipe.augment,
            protocol=protocol.model_dump(exclude_defaults=True),
            hold_out=recipe.hold_out,
            for_targets=_build_regressor(recipe, system, saved.get(name))
            if recipe.targets and not numeric
            else None,
            neutral_emotion=recipe.neutral,
            enrol=min((keys.enrol for keys in recipe.protocols.values() if keys.enrol), default=USUAL_COUNT),
            seed=recipe.seed,
        )
        for name, system in recipe.full_systems.items()
    }


def _build_regressor(recipe: UtteranceRecipe, system: System, model: SavedModel | None) -> Learner:
    if model:
        return SavedRegressor(model.system, system.adapt)
    keys = system.regressor or recipe.regressor
    name = keys.name if keys.estimator is None else keys.estimator
    return Regressor(name, keys.settings.model_dump(exclude_none=True), grid=keys.grid, seed=recipe.seed)


def _build_classifier(recipe: UtteranceRecipe, system: System, model: SavedModel | None) -> Learner:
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


def _build_measures(
    recipe: UtteranceRecipe,
    system: System,
    reference: ReferenceData,
    speech: Dataset | None,
    side: SideInputs,
) -> dict[str, Measure]:
    """Build a system's measures, by their names in the union. A neutral model goes by its stream's name."""

    def select_named(known: Sequence[str]) -> list[str]:
        return [name for name in dict.fromkeys(system.named_measures) if name in known]

    trim, measures = recipe.audio.trim, dict[str, Measure]()
    modelled = [
        stream for stream in system.features if stream in recipe.modelled_streams and select_named(NEUTRAL)
    ]
    for stream in modelled:
        measures[_name_step(stream)] = NeutralModel(
            reference.hmms.get(stream, speech),
            recipe.features[stream],
            measures=select_named(NEUTRAL),
            classes=recipe.reference,
            level=recipe.audio.level,
            tau=recipe.adaptation.tau if recipe.adaptation else None,
            neutral=recipe.neutral,
            own_neutral=recipe.reference.own_neutral,
            spoken=side.spoken,
            missing="nan",
            prefix=(f"{stream}." if len(modelled) > 1 else ""),
            trim=trim,
            **recipe.decoding.model_dump(),
            **({} if stream in reference.hmms else recipe.model.model_dump()),
        )
    streams = {stream: recipe.features[stream] for stream in system.features}
    for target in dict.fromkeys(AUDIO_MEASURES.values()):
        if names := select_named([name for name in AUDIO_MEASURES if AUDIO_MEASURES[name] == target]):
            steps = import_measure(names[0]).make_steps(names, streams, trim)
            measures |= {_name_step(name): measure for name, measure in steps.items()}
    if select_named(["table"]):
        measures["user_table"] = UserTable(side.table)
    users = [measure for measure in system.measures if isinstance(measure, Measure)]
    return measures | {f"own_measure_{number}": measure for number, measure in enumerate(users, 1)}


def _name_step(stream: str) -> str:
    """Make a name safe for a step. To scikit-learn, two underscores lead to a parameter."""
    return stream.replace("__", "_-")


def _time_reference(recipe: UtteranceRecipe, reference: ReferenceData) -> Dataset | None:
    """Return the reference's speech with phone times, by alignment or decoding if it has none."""
    speech, start_from, spoken, _, aligner = reference
    if speech and spoken:
        return aligned_phones(speech, spoken, recipe.reference, aligner)
    if speech and start_from:
        return decoded_phones(speech, start_from, recipe.reference)
    return speech
