"""Reads what a recipe's measures need beside the corpus: the neutral reference, HTK models and tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from htkwrap.core.arrays import Ints
from htkwrap.core.errors import Findings, InputError
from htkwrap.core.hmms import MIN_EXAMPLES, Models
from htkwrap.core.timing import Grid
from htkwrap.data.dataset import Dataset
from htkwrap.data.files import collect_faults
from htkwrap.data.measure_tables import find_leaking_columns
from htkwrap.data.sources import Corpus
from htkwrap.data.utterance import normalise_phone
from htkwrap.features.extractor import Extractor
from htkwrap.features.filter_banks import read_coding
from htkwrap.formats.files import read_bytes
from htkwrap.htk.dictionary import Dictionary, Pronunciations, read_dictionary
from htkwrap.htk.macros import MAX_BYTES, read_macros
from htkwrap.measures.settings import BY_FEATURES, Reference, phones_to_segments
from htkwrap.recipes.utterance.settings import UtteranceRecipe

if TYPE_CHECKING:
    import pandas as pd

    from htkwrap.measures.neutral_hmms import NeutralHmms


class ModelSet(NamedTuple):
    """One set of the user's own HTK models, with the coding that it is for."""

    file: Path
    models: Models
    coding: Extractor | None  # none if the recipe's `features` state it


class OwnModels(NamedTuple):
    """The user's own HTK models: neutral ones by stream, or an aligner."""

    hmms: dict[str, "NeutralHmms"]  # by stream
    aligner: "NeutralHmms | None" = None


def read_own_models(recipe: UtteranceRecipe, findings: Findings) -> tuple[UtteranceRecipe, OwnModels]:
    """Read the HTK models that the reference names. Also return the recipe with the models' codings."""
    reference = recipe.reference
    if not recipe.modelled_streams or not (reference.models or reference.aligner):
        return recipe, OwnModels({})
    key = "reference.models" if reference.models else "reference.aligner"
    sets = _read_model_sets(reference.models or reference.aligner, reference.config)
    if reference.config == [BY_FEATURES]:
        hmms = _assign_by_features(recipe, sets, key, findings)
    else:
        if rate := next(filter(None, (getattr(model_set.coding, "rate", None) for model_set in sets)), None):
            if rate != recipe.audio.sample_rate:
                findings.add_notice(
                    key, f"the models are for audio at {rate} Hz, so all audio is brought to that."
                )
            recipe = recipe.with_rate(rate)
        hmms = _assign_by_configs(recipe, sets)
    findings.stop_on_faults()
    for model_set, neutral in zip(sets, hmms.values(), strict=False):
        kept = {name.lower() for name in neutral.models.names}
        models = zip(model_set.models.names, model_set.models.tees, strict=True)
        if len(sets) == 1 and (
            left := [name for name, tee in models if name.lower() not in kept and not tee]
        ):
            findings.add_notice(key, f"{', '.join(left)}: in none of reference.classes, and so left out.")
    if not reference.models:
        return recipe, OwnModels({}, next(iter(hmms.values())))
    return _adopt_codings(recipe, hmms, findings), OwnModels(hmms)


def _read_model_sets(names: Sequence[str], configs: Sequence[str]) -> list[ModelSet]:
    """Read each set of models.

    A file without any, such as `macros`, belongs to those in its folder, or else to all.
    """
    files = [file for name in map(Path, names) for file in _list_macro_files(name)]
    shared = [
        file
        for file in files
        if file.stat().st_size <= MAX_BYTES and not re.search(rb"~h\b", read_bytes(file))
    ]
    mains = [file for file in files if file not in shared] or [shared.pop()]
    if configs not in ([], [BY_FEATURES]) and len(configs) != len(mains):
        raise InputError(f"reference.config: there are {len(mains)} sets of models, and each needs a file.")
    sets = []
    for number, file in enumerate(mains):
        models = read_macros(*([other for other in shared if other.parent == file.parent] or shared), file)
        if configs == [BY_FEATURES]:
            sets.append(ModelSet(file, models, None))
        else:
            config = Path(configs[number]) if configs else _find_config_beside(file)
            sets.append(ModelSet(file, models, read_coding(config, models.kind)))
    return sets


def _list_macro_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (path / "hmmdefs").is_file():
        raise InputError(f"{path}: this folder has no hmmdefs. Name the macro files themselves.")
    return [file for file in (path / "macros", path / "hmmdefs") if file.is_file()]


def _find_config_beside(file: Path) -> Path:
    for config in (file.with_suffix(".cfg"), file.with_name("config"), file.with_name("hcopy.cfg")):
        if config.is_file():
            return config
    raise InputError(
        f"{file}: a macro file does not say how its audio was coded. Name the HCopy config in "
        f"reference.config; or, if the recipe's features are that coding, write `config: {BY_FEATURES}`."
    )


def _make_neutral_hmms(recipe: UtteranceRecipe, model_set: ModelSet, coding: Extractor) -> "NeutralHmms":
    from htkwrap.measures.neutral_hmms import NeutralHmms

    try:
        return NeutralHmms.from_models(model_set.models, coding, recipe.reference)
    except InputError as error:
        raise InputError(f"{model_set.file}: {error}") from error


def _assign_by_configs(recipe: UtteranceRecipe, sets: Sequence[ModelSet]) -> dict[str, "NeutralHmms"]:
    """Give each set the first free stream of its base kind, or else a new one of that name."""
    hmms: dict[str, NeutralHmms] = {}
    for model_set in sets:
        assert model_set.coding
        base = model_set.models.kind.partition("_")[0]
        alike = [name for name in recipe.modelled_streams if recipe.features[name].htk_kind.startswith(base)]
        free = [
            name for name in (base.lower(), f"{base.lower()}{len(hmms) + 1}") if name not in recipe.features
        ]
        hmms[next(name for name in alike + free if name not in hmms)] = _make_neutral_hmms(
            recipe, model_set, model_set.coding
        )
    return hmms


def _assign_by_features(
    recipe: UtteranceRecipe, sets: Sequence[ModelSet], key: str, findings: Findings
) -> dict[str, "NeutralHmms"]:
    """Give each set the first free stream whose kind and width it has."""
    hmms: dict[str, NeutralHmms] = {}
    for model_set in sets:
        causes = []
        for stream in (name for name in recipe.modelled_streams if name not in hmms):
            try:
                hmms[stream] = _make_neutral_hmms(recipe, model_set, recipe.features[stream])
                break
            except InputError as error:
                causes.append(f"{stream}: {error}")
        else:
            tell = findings.add_notice if len(sets) > 1 else findings.add_fault
            tell(key, f"{model_set.file} serves no stream. {'; '.join(causes)}")
    return hmms


def _adopt_codings(
    recipe: UtteranceRecipe, hmms: dict[str, "NeutralHmms"], findings: Findings
) -> UtteranceRecipe:
    unserved = [name for name in recipe.modelled_streams if name not in hmms]
    for name in unserved:
        if recipe.systems:
            advice = f"Add a file for it, or use only {', '.join(hmms)} in `systems`."
            findings.add_fault("reference.models", f"none serves the stream {name}. {advice}")
        else:
            findings.add_notice("reference.models", f"none serves the stream {name}, so it is left out.")
    findings.stop_on_faults()
    for name, neutral in hmms.items():
        if name in recipe.features and neutral.features != recipe.features[name]:
            findings.add_notice(
                f"features.{name}", "it is coded as its models' config says, in place of these keys."
            )
    kept = {name: feature for name, feature in recipe.features.items() if name not in unserved}
    return recipe.model_copy(
        update={"features": kept | {name: neutral.features for name, neutral in hmms.items()}}
    )


class ReferenceData(NamedTuple):
    """The neutral reference as it was read: speech to train on, or the user's own models."""

    speech: Dataset | None
    start_from: Dataset | None  # labels the speech, if that has no phones
    spoken: list[list[Pronunciations]]  # each utterance's words, if its phones come from a dictionary
    hmms: dict[str, "NeutralHmms"]  # the user's own, by stream
    aligner: "NeutralHmms | None" = None

    @property
    def key(self) -> object:
        return [
            self.speech and self.speech.key,
            self.start_from and self.start_from.key,
            self.spoken,
            self.hmms,
            self.aligner,
        ]


def read_reference(
    recipe: UtteranceRecipe, datasets: Mapping[str, Dataset], own_models: OwnModels, findings: Findings
) -> ReferenceData:
    """Gather the reference's speech and models, and check that its phones can be trained on."""
    settings = recipe.reference
    speech, start_from = datasets.get("reference"), datasets.get("reference.start_from")
    if own_models.hmms:
        rms = float(speech.rms[~speech.held_out].mean()) if speech else None
        return ReferenceData(
            speech, None, [], {name: replace(hmm, rms=rms) for name, hmm in own_models.hmms.items()}
        )
    if speech and settings.dictionary:
        untimed = replace(
            speech, utterances=[replace(utterance, phones=()) for utterance in speech.utterances]
        )
        spoken = look_up_words(untimed, settings, findings)
        phones = [
            [normalise_phone(phone) for word in words for pronunciation in word for phone in pronunciation]
            for words in spoken
        ]
        check_phones_have_classes(settings, zip(speech.column("origin"), phones, strict=True), findings)
        longest = [2 + sum(len(word[0]) for word in words) for words in spoken]
        _check_room(speech, longest, Grid(speech.rate), 3, findings)
        return ReferenceData(speech, None, spoken, {}, own_models.aligner)
    if timed := start_from or speech:
        _check_phone_times(recipe, timed, findings)
    return ReferenceData(speech, start_from, [], {})


def look_up_words(
    dataset: Dataset, source: Corpus | Reference, findings: Findings
) -> list[list[Pronunciations]]:
    """Return each utterance's own phones as one word, or else its text's words in the source's dictionary."""
    dictionary = (
        read_dictionary(Path(source.dictionary), source.encoding) if source.dictionary else Dictionary([])
    )
    spoken, unknown = [], dict[str, str]()
    for utterance in dataset.utterances:
        words = [] if utterance.phones else dictionary.split_text(utterance.text)
        if not words and not utterance.phones:
            findings.add_fault(utterance.origin, "its phones or its text are needed")
        unknown |= {word: utterance.origin for word in words if not dictionary[word]}
        # A pause may follow any word, so a dictionary's own are not needed.
        stripped = (
            [tuple(phone for phone in phones if phone != "sp") for phones in dictionary[word]]
            for word in words
        )
        bare = (list(filter(None, pronunciations)) for pronunciations in stripped)
        spoken.append(list(filter(None, bare)) or [[tuple(span.label for span in utterance.phones)]])
    for word, origin in unknown.items():
        findings.add_fault(
            origin, f"the word '{word}' is not in {source.dictionary or 'any corpus.dictionary'}"
        )
    return spoken


def check_phones_have_classes(
    reference: Reference, spoken: Iterable[tuple[str, Sequence[str]]], findings: Findings
) -> bool:
    """Record a fault for each phone that is in no class, and tell whether there was none.

    `spoken` has each utterance's origin and phones.
    """
    numbers, unmapped = reference.numbers, dict[str, str]()
    for origin, phones in spoken:
        for phone in set(phones) - numbers.keys():
            unmapped.setdefault(phone, origin)
    for phone, origin in sorted(unmapped.items()):
        findings.add_fault(origin, f"the phone '{phone}' is in no class. Add it to one of reference.classes.")
    return not unmapped


def _check_phone_times(recipe: UtteranceRecipe, reference: Dataset, findings: Findings) -> None:
    states, classes = recipe.model.states, recipe.reference.classes
    for utterance in reference.utterances:
        if not utterance.phones:
            findings.add_fault(utterance.origin, "no phone times. Supply them, or list it under `exclude`.")
    spoken = (
        (utterance.origin, [span.label for span in utterance.phones]) for utterance in reference.utterances
    )
    if not check_phones_have_classes(recipe.reference, spoken, findings):
        return
    training = reference.take(~reference.held_out)
    for grid in {recipe.features[stream].grid(reference.rate) for stream in recipe.modelled_streams}:
        _check_room(
            training, [len(utterance.phones) for utterance in training.utterances], grid, states, findings
        )
        segments = phones_to_segments(recipe.reference, training, grid)
        counts = np.bincount(segments.label[segments.lengths >= states], minlength=len(classes))
        for name, count in zip(classes, counts, strict=True):
            if count < MIN_EXAMPLES:
                findings.add_fault(
                    "reference.classes",
                    f"'{name}' has {count} phones of {states} frames or more to train on, and needs "
                    f"{MIN_EXAMPLES}",
                )


def _check_room(speech: Dataset, phones: Sequence[int], grid: Grid, states: int, findings: Findings) -> None:
    for utterance, frames, count in zip(
        speech.utterances, grid.count_frames_of_all(speech.samples), phones, strict=True
    ):
        if frames < states * count:
            findings.add_fault(
                utterance.origin, f"too short: {frames} frames cannot hold {count} phones of {states} states"
            )


@dataclass(frozen=True)
class SideInputs:
    """What some measures need beside the audio."""

    spoken: dict[str, list[int]] | None  # the phone classes that each id should have
    table: "pd.DataFrame | None"  # by id

    @property
    def key(self) -> object:
        return [self.spoken, None if self.table is None else [list(self.table), self.table.to_numpy()]]


def read_side_inputs(
    recipe: UtteranceRecipe, datasets: Mapping[str, Dataset], corpus: Dataset, findings: Findings
) -> SideInputs:
    """Read the phones for `phone_accuracy` and the numbers for `table`.

    `corpus` is the `datasets`, joined.
    """
    members = [(source, datasets[key]) for key, source in recipe.keyed_corpora.items()]
    spoken = table = None
    if "phone_accuracy" in recipe.used_measures:
        with collect_faults(findings):
            for source, dataset in members:
                if not source.dictionary and not any(utterance.phones for utterance in dataset.utterances):
                    raise InputError(
                        "measures: phone_accuracy needs corpus.phones, or transcripts and corpus.dictionary"
                    )
            phones = [
                [normalise_phone(phone) for word in words for phone in word[0]]
                for source, dataset in members
                for words in look_up_words(dataset, source, findings)
            ]
            if check_phones_have_classes(
                recipe.reference, zip(corpus.column("origin"), phones, strict=True), findings
            ):
                numbers, ids = recipe.reference.numbers, corpus.column("id")
                spoken = {
                    name: [numbers[phone] for phone in of_item]
                    for name, of_item in zip(ids, phones, strict=True)
                }
    if "table" in recipe.used_measures:
        import pandas as pd

        from htkwrap.data.measure_tables import read_measures

        with collect_faults(findings):
            read = [
                read_measures(source, dataset.utterances, findings, recipe.target_columns)
                for source, dataset in members
            ]
            tables = [pd.DataFrame(values, columns=names) for names, values in read]
            if any(list(table) != list(tables[0]) for table in tables):
                raise InputError("table: each corpus's table needs the same columns")
            table = pd.concat(tables).set_axis(corpus.column("id"))
            parts = np.split(np.arange(len(corpus)), np.cumsum(list(map(len, tables)))[:-1])
            table = _drop_leaking_columns(table, corpus, parts, recipe.target_columns, findings)
    return SideInputs(spoken, table)


def _drop_leaking_columns(
    table: "pd.DataFrame", corpus: Dataset, parts: Sequence[Ints], targets: Sequence[str], findings: Findings
) -> "pd.DataFrame":
    """Drop the columns that restate an answer.

    Each of the pooled `parts` may code its labels in its own way.
    """
    restating, doubtful = dict[str, str](), dict[str, str]()
    for items in parts if len(parts) == 1 else [*parts, np.arange(len(corpus))]:
        columns = {name: table[name].to_numpy()[items] for name in table.columns}
        truths = {name: corpus.numbers(name)[items] for name in targets}
        sure, unsure = find_leaking_columns(columns, corpus.column("emotion")[items].tolist(), truths)
        restating, doubtful = restating | sure, doubtful | unsure
    if len(restating) == len(table.columns):
        raise InputError(
            f"table: no measure is left, since each column restates an answer: {_format_columns(restating)}."
        )
    if restating:
        findings.add_notice(
            "table", f"these columns restate an answer, and are no measures: {_format_columns(restating)}."
        )
    if doubtful := {name: answer for name, answer in doubtful.items() if name not in restating}:
        findings.add_notice(
            "table",
            f"these measures follow an answer closely: {_format_columns(doubtful)}. "
            "Remove any that does not come from the audio alone, or the score is too high.",
        )
    return table.drop(columns=list(restating))


def _format_columns(answers: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({answer})" for name, answer in answers.items())
