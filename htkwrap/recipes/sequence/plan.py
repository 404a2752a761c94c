"""Defines the keys of a sequence recipe, and plans its corpus, systems and folds before training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from htkwrap.core.arrays import Ints, Texts
from htkwrap.core.errors import Findings
from htkwrap.core.hmms import MIN_EXAMPLES
from htkwrap.core.settings import AnyCase, Key, Name
from htkwrap.core.timing import Grid, Span, to_samples
from htkwrap.data.dataset import Dataset
from htkwrap.data.emotions import look_up_coordinates
from htkwrap.data.reading import draw_sample
from htkwrap.data.sources import Corpus
from htkwrap.data.splicing import join_timed_rows, splice_utterances
from htkwrap.data.turns import PAUSES, list_emotions, make_timelines
from htkwrap.data.utterance import Utterance, merge_equal_spans
from htkwrap.evaluation.folds import Fold
from htkwrap.recipes.htk_files import check_training_files
from htkwrap.recipes.inputs import (
    check_class_count,
    check_classes,
    check_size,
    join_corpora,
    plan_protocols,
    read_datasets,
)
from htkwrap.recipes.settings import BaseRecipe
from htkwrap.runtime.cache import compute_digest
from htkwrap.sequence.settings import Method

TASK = "sequence"  # the corpus's own items; each of splicing.tests is another


class SequenceRecipe(Method, BaseRecipe):
    """A recipe for sequences of emotions."""

    experiment: Annotated[Literal["emotion_sequence"], AnyCase] = Field(description="Which method runs.")
    systems: dict[Name, Annotated[Literal["all", "female", "male"], AnyCase]] = Field(
        {"combined": "all"}, min_length=1, description="Each system's speakers: `all`, `female` or `male`."
    )
    unlabelled: Annotated[Literal["unknown", "pause"], AnyCase] = Field(
        "unknown",
        description="What the time without a label holds. `unknown`: perhaps another speaker, so it "
        "is neither "
        "heard nor scored. `pause`: no speech, so the recogniser must find the speech, and is scored "
        "on that too.",
    )

    @property
    def group_columns(self) -> list[str]:
        """The columns that protocols split by. Speech that differs in one is never joined into one item."""
        return sorted({name for protocol in self.protocols.values() for name in protocol.group_columns})

    def find_conflicts(self) -> Iterator[tuple[Key, str]]:
        yield from super().find_conflicts()
        if not self.features:
            yield ("features",), "name at least one stream, as mfcc: {kind: MFCC_0_D_A}"
        if self.audio.level != "none":
            yield ("audio", "level"), "this experiment has no reference to take a level from"
        for name, protocol in self.protocols.items():
            if protocol.normalise or protocol.enrol:
                key = "normalise" if protocol.normalise else "enrol"
                yield ("protocols", name), f"{key} is for whole utterances"
        if self.rescoring and self.rescoring.classifier.stages > 1:
            yield ("rescoring", "classifier", "stages"), "two stages are for whole utterances"
        for dimension in self.places.keys() - {"arousal"}:
            yield ("places", dimension), "only arousal is placed here. For valence, use the key `valence`"
        if TASK in self.splicing.tests:
            yield ("splicing", "tests", TASK), "this is the name of the corpus's own task; choose another"


class SpeakerGroup(NamedTuple):
    """The speakers of one system, such as the female ones, with their folds."""

    corpus: Dataset
    folds: dict[str, list[Fold]]  # by protocol


@dataclass(frozen=True, eq=False)
class SequencePlan:
    """A checked sequence recipe, with its data and folds."""

    recipe: SequenceRecipe
    corpus: Dataset
    groups: dict[str, SpeakerGroup]  # by system

    @property
    def key(self) -> object:
        """What stands for the plan in a cache key."""
        return [self.recipe, self.corpus.key]

    def digest_tests(self) -> dict[str, str]:
        """Digest the items, labels and folds of each test, by a name for messages."""
        splicing, digests = self.recipe.splicing, {}
        for system, (corpus, folds) in self.groups.items():
            ids, timelines = corpus.column("id"), make_timelines(corpus)
            for protocol, of_protocol in folds.items():
                tested = [
                    [
                        fold.name,
                        ids[fold.test],
                        [[span.label for span in timelines[item]] for item in fold.test],
                    ]
                    for fold in of_protocol
                ]
                digests[f"{system} under {protocol}"] = compute_digest([tested, self.recipe.unlabelled])
        for task, conditions in splicing.tests.items():
            digests[task] = compute_digest(
                [conditions, splicing.model_dump(exclude={"tests", "train"}), self.recipe.seed]
            )
        return digests

    @property
    def folds(self) -> dict[str, list[Fold]]:
        """The folds of all systems by protocol, as positions in `corpus`."""
        genders = self.corpus.column("gender")
        return {
            protocol: [
                fold.renumber(_select_gender(self.recipe.systems[system], genders))
                for system, group in self.groups.items()
                for fold in group.folds.get(protocol, [])
            ]
            for protocol in self.recipe.protocols
        }


def plan_sequences(recipe: SequenceRecipe, findings: Findings) -> SequencePlan:
    """Read a recipe's corpus, and make each system's folds. Whatever is amiss goes to `findings`."""
    recipe, corpus = _read_corpus(recipe, findings)
    labels = sorted({label for item in corpus.utterances for label in list_emotions(item)})
    check_class_count(labels, "corpus", findings)
    if len({stream.grid(corpus.rate) for stream in recipe.features.values()}) > 1:
        findings.add_fault(
            "features", "streams are joined frame by frame, so they need one window and one hop"
        )
    check_size(recipe, len(labels), findings, recipe.projection)
    if (recipe.projection or 0) > (width := sum(stream.width for stream in recipe.features.values())):
        findings.add_fault("projection", f"the frames have only {width} dimensions")
    first, *others = recipe.features.values()
    kind = "USER" if others or recipe.projection else first.htk_kind
    check_training_files(recipe, labels, [(kind, recipe.projection or width)], findings)
    if unplaced := [label for label in labels if label not in recipe.valence]:
        findings.add_notice(
            "valence", f"no fixed point for {', '.join(unplaced)}; the others decide the valence."
        )
    if (
        recipe.arousal == "places"
        and (nowhere := np.isnan(look_up_coordinates(labels, "arousal", recipe.places))).any()
    ):
        findings.add_notice(
            "places", f"none for {', '.join(np.array(labels)[nowhere])}; the others decide the arousal."
        )

    genders, groups = corpus.column("gender"), {}
    for system, gender in recipe.systems.items():
        items = _select_gender(gender, genders)
        if not len(items):
            report = findings.add_notice if "all" in recipe.systems.values() else findings.add_fault
            report(
                f"systems.{system}",
                f"no speaker is known to be {gender}, so it is not run. See corpus.speakers.",
            )
        else:
            groups[system] = _plan_group(recipe, system, corpus.take(items), findings)
    if "all" not in recipe.systems.values():
        for item in corpus.utterances:
            if item.gender not in recipe.systems.values():
                findings.exclude(item.id, "no system takes its speaker's gender")
    return SequencePlan(recipe, corpus, groups)


def _select_gender(gender: str, genders: Texts) -> Ints:
    return np.flatnonzero((genders == gender) | (gender == "all"))


def _read_corpus(recipe: SequenceRecipe, findings: Findings) -> tuple[SequenceRecipe, Dataset]:
    def make_items(utterances: list[Utterance], corpus: Corpus) -> list[Utterance]:
        utterances = draw_sample(utterances, corpus.sample, recipe.seed, findings)
        if recipe.unlabelled == "pause":
            utterances = [
                replace(utterance, fields={**utterance.fields, **PAUSES}) for utterance in utterances
            ]
        return (
            utterances
            if corpus.sequences
            else join_timed_rows(utterances, corpus, findings, recipe.group_columns)
        )

    recipe, datasets = read_datasets(recipe, make_items, findings)
    for key, source in recipe.keyed_corpora.items():
        if len(datasets[key]) and source.sequences:
            datasets[key] = splice_utterances(
                datasets[key], source, recipe.seed, findings, recipe.group_columns
            )
        if not len(datasets[key]):
            if not findings.faults:
                findings.add_fault(key, "nothing is left to use")
            findings.stop_on_faults()
    return recipe, join_corpora(recipe, datasets, findings)


def _plan_group(recipe: SequenceRecipe, system: str, corpus: Dataset, findings: Findings) -> SpeakerGroup:
    where, states = f"systems.{system}", recipe.model.states
    labels = sorted({label for item in corpus.utterances for label in item.emotions})
    if len(labels) < 2:
        findings.add_fault(where, f"it needs two emotions, and has only {labels[0]}")
    folds = plan_protocols(recipe, corpus, findings, stratify=False, of=f" for {system}")

    grid = next(iter(recipe.features.values())).grid(corpus.rate)
    examples, short = np.zeros((len(corpus), len(labels)), int), []
    for index, (item, timeline) in enumerate(zip(corpus.utterances, make_timelines(corpus), strict=True)):
        previous = ""
        for span in merge_equal_spans(timeline):
            if (frames := _count_least_frames(span, grid)) < states:
                short.append((item, span, frames))
            else:
                examples[index, labels.index(span.label)] += span.label != previous
                previous = span.label
    check_classes(where, labels, examples, MIN_EXAMPLES, folds, findings)

    counts = [
        examples[fold.train].sum(axis=0) for protocol_folds in folds.values() for fold in protocol_folds
    ]
    fewest = np.min([*counts, examples.sum(axis=0)], axis=0)
    for item, span, frames in short:
        fatal = fewest[labels.index(span.label)] < MIN_EXAMPLES
        (findings.add_fault if fatal else findings.add_notice)(
            _name_origin(item, span),
            f"this {span.label} is too short to train on: {span.end - span.start:.3f} s gives "
            f"{frames} frames, "
            f"and a model has {states} states. "
            + ("Too little else of it is left: lengthen or relabel it." if fatal else "It is still scored."),
        )
    return SpeakerGroup(corpus, folds)


def _count_least_frames(span: Span, grid: Grid) -> int:
    """Count the fewest frames that a span may have.

    Where it ends a turn, its last window must lie within it.
    """
    return grid.count_frames(to_samples(span.end - span.start, grid.rate))


def _name_origin(item: Utterance, span: Span) -> str:
    """Say where a span was written. An item that was joined from several rows knows each row's own line."""
    origin = item.name_origin(span)
    return origin.removeprefix(f"{item.origin}: ") if item.phrases else origin
