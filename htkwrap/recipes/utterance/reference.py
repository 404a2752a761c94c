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
from htkwrap.data.files import noting
from htkwrap.data.sources import Corpus
from htkwrap.data.tables.measures import giveaways
from htkwrap.data.utterance import phone_name
from htkwrap.features.config import read_coding
from htkwrap.features.extractor import Extractor
from htkwrap.formats.files import read_bytes
from htkwrap.htk.dictionary import Dictionary, Pronunciations, read_dictionary
from htkwrap.htk.macros import MAX_BYTES, read_macros
from htkwrap.measures.settings import BY_FEATURES, Reference, labelled_segments
from htkwrap.recipes.utterance.settings import UtteranceRecipe

if TYPE_CHECKING:
    import pandas as pd

    from htkwrap.measures.neutral_hmms import NeutralHmms


class ModelSet(NamedTuple):
    file: Path
    models: Models
    coding: Extractor | None  # none if the recipe's `features` state it


class OwnModels(NamedTuple):
    hmms: dict[str, "NeutralHmms"]  # by stream
    aligner: "NeutralHmms | None" = None


def read_own_models(recipe: UtteranceRecipe, findings: Findings) -> tuple[UtteranceRecipe, OwnModels]:
    """The recipe takes on the models' codings."""
    reference = recipe.reference
    if not recipe.modelled_streams or not (reference.models or reference.aligner):
        return recipe, OwnModels({})
    key = "reference.models" if reference.models else "reference.aligner"
    sets = _sets(reference.models or reference.aligner, reference.config)
    if reference.config == [BY_FEATURES]:
        hmms = _by_features(recipe, sets, key, findings)
    else:
        if rate := next(filter(None, (getattr(each.coding, "rate", None) for each in sets)), None):
            if rate != recipe.audio.sample_rate:
                findings.notice(
                    key, f"the models are for audio at {rate} Hz, so all audio is brought to that."
                )
            recipe = recipe.at_rate(rate)
        hmms = _by_configs(recipe, sets)
    findings.stop_on_faults()
    for each, own in zip(sets, hmms.values(), strict=False):
        kept = {name.lower() for name in own.models.names}
        models = zip(each.models.names, each.models.tees, strict=True)
        if len(sets) == 1 and (
            left := [name for name, tee in models if name.lower() not in kept and not tee]
        ):
            findings.notice(key, f"{', '.join(left)}: in none of reference.classes, and so left out.")
    if not reference.models:
        return recipe, OwnModels({}, next(iter(hmms.values())))
    return _with_codings(recipe, hmms, findings), OwnModels(hmms)


def _sets(names: Sequence[str], configs: Sequence[str]) -> list[ModelSet]:
    """A file without models, such as `macros`, belongs to those in its folder, or else to all."""
    files = [file for name in map(Path, names) for file in _files_in(name)]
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
        models = read_macros(*([each for each in shared if each.parent == file.parent] or shared), file)
        if configs == [BY_FEATURES]:
            sets.append(ModelSet(file, models, None))
        else:
            config = Path(configs[number]) if configs else _config_beside(file)
            sets.append(ModelSet(file, models, read_coding(config, models.kind)))
    return sets


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (path / "hmmdefs").is_file():
        raise InputError(f"{path}: this folder has no hmmdefs. Name the macro files themselves.")
    return [each for each in (path / "macros", path / "hmmdefs") if each.is_file()]


def _config_beside(file: Path) -> Path:
    for config in (file.with_suffix(".cfg"), file.with_name("config"), file.with_name("hcopy.cfg")):
        if config.is_file():
            return config
    raise InputError(
        f"{file}: a macro file does not say how its audio was coded. Name the HCopy config in "
        f"reference.config; or, if the recipe's features are that coding, write `config: {BY_FEATURES}`."
    )


def _hmms(recipe: UtteranceRecipe, own: ModelSet, coding: Extractor) -> "NeutralHmms":
    from htkwrap.measures.neutral_hmms import NeutralHmms

    try:
        return NeutralHmms.given(own.models, coding, recipe.reference)
    except InputError as error:
        raise InputError(f"{own.file}: {error}") from error


def _by_configs(recipe: UtteranceRecipe, sets: Sequence[ModelSet]) -> dict[str, "NeutralHmms"]:
    """Each set takes the first free stream of its base kind, or else has one of that name."""
    hmms: dict[str, NeutralHmms] = {}
    for own in sets:
        assert own.coding
        base = own.models.kind.partition("_")[0]
        alike = [name for name in recipe.modelled_streams if recipe.features[name].htk_kind.startswith(base)]
        free = [
            name for name in (base.lower(), f"{base.lower()}{len(hmms) + 1}") if name not in recipe.features
        ]
        hmms[next(name for name in alike + free if name not in hmms)] = _hmms(recipe, own, own.coding)
    return hmms


def _by_features(
    recipe: UtteranceRecipe, sets: Sequence[ModelSet], key: str, findings: Findings
) -> dict[str, "NeutralHmms"]:
    """Each set takes the first free stream whose kind and width it has."""
    hmms: dict[str, NeutralHmms] = {}
    for own in sets:
        causes = []
        for stream in (name for name in recipe.modelled_streams if name not in hmms):
            try:
                hmms[stream] = _hmms(recipe, own, recipe.features[stream])
                break
            except InputError as error:
                causes.append(f"{stream}: {error}")
        else:
            tell = findings.notice if len(sets) > 1 else findings.fault
            tell(key, f"{own.file} serves no stream. {'; '.join(causes)}")
    return hmms


def _with_codings(
    recipe: UtteranceRecipe, hmms: dict[str, "NeutralHmms"], findings: Findings
) -> UtteranceRecipe:
    unserved = [name for name in recipe.modelled_streams if name not in hmms]
    for name in unserved:
        if recipe.systems:
            advice = f"Add a file for it, or use only {', '.join(hmms)} in `systems`."
            findings.fault("reference.models", f"none serves the stream {name}. {advice}")
        else:
            findings.notice("reference.models", f"none serves the stream {name}, so it is left out.")
    findings.stop_on_faults()
    for name, own in hmms.items():
        if name in recipe.features and own.features != recipe.features[name]:
            findings.notice(
                f"features.{name}", "it is coded as its models' config says, in place of these keys."
            )
    kept = {name: feature for name, feature in recipe.features.items() if name not in unserved}
    return recipe.model_copy(update={"features": kept | {name: own.features for name, own in hmms.items()}})


class ReferenceData(NamedTuple):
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
    recipe: UtteranceRecipe, datasets: Mapping[str, Dataset], own: OwnModels, findings: Findings
) -> ReferenceData:
    settings, speech, start_from = (
        recipe.reference,
        datasets.get("reference"),
        datasets.get("reference.start_from"),
    )
    if own.hmms:
        rms = float(speech.rms[~speech.held_out].mean()) if speech else None
        return ReferenceData(
            speech, None, [], {name: replace(hmm, rms=rms) for name, hmm in own.hmms.items()}
        )
    if speech and settings.dictionary:
        untimed = replace(
            speech, utterances=[replace(utterance, phones=()) for utterance in speech.utterances]
        )
        spoken = spoken_words(untimed, settings, findings)
        phones = [
            [phone_name(phone) for word in words for each in word for phone in each] for words in spoken
        ]
        all_mapped(settings, zip(speech.column("origin"), phones, strict=True), findings)
        longest = [2 + sum(len(word[0]) for word in words) for words in spoken]
        _check_room(speech, longest, Grid(speech.rate), 3, findings)
        return ReferenceData(speech, None, spoken, {}, own.aligner)
    if timed := start_from or speech:
        _check_phone_times(recipe, timed, findings)
    return ReferenceData(speech, start_from, [], {})


def spoken_words(
    dataset: Dataset, source: Corpus | Reference, findings: Findings
) -> list[list[Pronunciations]]:
    """Each utterance's own phones as one word, or else its text's words in the source's dictionary."""
    dictionary = (
        read_dictionary(Path(source.dictionary), source.encoding) if source.dictionary else Dictionary([])
    )
    spoken, unknown = [], dict[str, str]()
    for utterance in dataset.utterances:
        words = [] if utterance.phones else dictionary.words_in(utterance.text)
        if not words and not utterance.phones:
            findings.fault(utterance.origin, "its phones or its text are needed")
        unknown |= {word: utterance.origin for word in words if not dictionary[word]}
        # A pause may follow any word, so a dictionary's own are not needed.
        bare = (
            [own for each in dictionary[word] if (own := tuple(p for p in each if p != "sp"))]
            for word in words
        )
        spoken.append(list(filter(None, bare)) or [[tuple(span.label for span in utterance.phones)]])
    for word, origin in unknown.items():
        findings.fault(origin, f"the word '{word}' is not in {source.dictionary or 'any corpus.dictionary'}")
    return spoken


def all_mapped(reference: Reference, spoken: Iterable[tuple[str, Sequence[str]]], findings: Findings) -> bool:
    """`spoken` has each utterance's origin and phones."""
    numbers, unmapped = reference.numbers, dict[str, str]()
    for origin, phones in spoken:
        for phone in set(phones) - numbers.keys():
            unmapped.setdefault(phone, origin)
    for phone, origin in sorted(unmapped.items()):
        findings.fault(origin, f"the phone '{phone}' is in no class. Add it to one of reference.classes.")
    return not unmapped


def _check_phone_times(recipe: UtteranceRecipe, reference: Dataset, findings: Findings) -> None:
    states, classes = recipe.model.states, recipe.reference.classes
    for utterance in reference.utterances:
        if not utterance.phones:
            findings.fault(utterance.origin, "no phone times. Supply them, or list it under `exclude`.")
    spoken = (
        (utterance.origin, [span.label for span in utterance.phones]) for utterance in reference.utterances
    )
    if not all_mapped(recipe.reference, spoken, findings):
        return
    training = reference.take(~reference.held_out)
    for grid in {recipe.features[stream].grid(reference.rate) for stream in recipe.modelled_streams}:
        _check_room(
            training, [len(utterance.phones) for utterance in training.utterances], grid, states, findings
        )
        segments = labelled_segments(recipe.reference, training, grid)
        counts = np.bincount(segments.label[segments.lengths >= states], minlength=len(classes))
        for name, count in zip(classes, counts, strict=True):
            if count < MIN_EXAMPLES:
                findings.fault(
                    "reference.classes",
                    f"'{name}' has {count} phones of {states} frames or more to train on, and needs "
                    f"{MIN_EXAMPLES}",
                )


def _check_room(speech: Dataset, phones: Sequence[int], grid: Grid, states: int, findings: Findings) -> None:
    for utterance, frames, count in zip(speech.utterances, grid.counts(speech.samples), phones, strict=True):
        if frames < states * count:
            findings.fault(
                utterance.origin, f"too short: {frames} frames cannot hold {count} phones of {states} states"
            )


@dataclass(frozen=True)
class SideInputs:
    spoken: dict[str, list[int]] | None  # the phone classes that each id should have
    table: "pd.DataFrame | None"  # by id

    @property
    def key(self) -> object:
        return [self.spoken, None if self.table is None else [list(self.table), self.table.to_numpy()]]


def read_side_inputs(
    recipe: UtteranceRecipe, datasets: Mapping[str, Dataset], corpus: Dataset, findings: Findings
) -> SideInputs:
    """`corpus` is the recipe's `datasets`, joined."""
    members = [(source, datasets[key]) for key, source in recipe.keyed_corpora.items()]
    spoken = table = None
    if "phone_accuracy" in recipe.used_measures:
        with noting(findings):
            for source, dataset in members:
                if not source.dictionary and not any(utterance.phones for utterance in dataset.utterances):
                    raise InputError(
                        "measures: phone_accuracy needs corpus.phones, or transcripts and corpus.dictionary"
                    )
            phones = [
                [phone_name(phone) for word in words for phone in word[0]]
                for source, dataset in members
                for words in spoken_words(dataset, source, findings)
            ]
            if all_mapped(recipe.reference, zip(corpus.column("origin"), phones, strict=True), findings):
                numbers, ids = recipe.reference.numbers, corpus.column("id")
                spoken = {
                    name: [numbers[phone] for phone in own] for name, own in zip(ids, phones, strict=True)
                }
    if "table" in recipe.used_measures:
        import pandas as pd

        from htkwrap.data.tables.measures import read_measures

        with noting(findings):
            read = [
                read_measures(source, dataset.utterances, findings, recipe.target_columns)
                for source, dataset in members
            ]
            tables = [pd.DataFrame(values, columns=names) for names, values in read]
            if any(list(table) != list(tables[0]) for table in tables):
                raise InputError("table: each corpus's table needs the same columns")
            table = pd.concat(tables).set_axis(corpus.column("id"))
            parts = np.split(np.arange(len(corpus)), np.cumsum(list(map(len, tables)))[:-1])
            table = _without_giveaways(table, corpus, parts, recipe.target_columns, findings)
    return SideInputs(spoken, table)


def _without_giveaways(
    table: "pd.DataFrame", corpus: Dataset, parts: Sequence[Ints], targets: Sequence[str], findings: Findings
) -> "pd.DataFrame":
    """`parts` are the items of each pooled corpus, since each may code its labels in its own way."""
    restating, doubtful = dict[str, str](), dict[str, str]()
    for items in parts if len(parts) == 1 else [*parts, np.arange(len(corpus))]:
        columns = {name: table[name].to_numpy()[items] for name in table.columns}
        truths = {name: corpus.numbers(name)[items] for name in targets}
        sure, unsure = giveaways(columns, corpus.column("emotion")[items].tolist(), truths)
        restating, doubtful = restating | sure, doubtful | unsure
    if len(restating) == len(table.columns):
        raise InputError(
            f"table: no measure is left, since each column restates an answer: {_listed(restating)}."
        )
    if restating:
        findings.notice(
            "table", f"these columns restate an answer, and are no measures: {_listed(restating)}."
        )
    if doubtful := {name: answer for name, answer in doubtful.items() if name not in restating}:
        findings.notice(
            "table",
            f"these measures follow an answer closely: {_listed(doubtful)}. "
            "Remove any that does not come from the audio alone, or the score is too high.",
        )
    return table.drop(columns=list(restating))


def _listed(answers: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({answer})" for name, answer in answers.items())
