"""Writes a run's method in words: for the report, and as Markdown and LaTeX for a paper.

Each part of a recipe describes itself, with its method `describe`. This module puts those words in order.
"""

import platform
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from htkwrap.classifiers.settings import LearnerSettings
from htkwrap.core.errors import group_reasons
from htkwrap.core.words import format_count, join_sentences, join_with_and
from htkwrap.data.dataset import Dataset
from htkwrap.data.pooling import name_corpora
from htkwrap.data.trimming import describe_trimming
from htkwrap.evaluation.folds import INNER_FOLDS
from htkwrap.evaluation.metrics import RESAMPLES
from htkwrap.evaluation.results import EXACT_UP_TO
from htkwrap.evaluation.tasks import Task
from htkwrap.features.encoder import Encoder
from htkwrap.measures.settings import OPENSMILE
from htkwrap.recipes.sequence.plan import SequencePlan
from htkwrap.recipes.utterance.plan import UtterancePlan
from htkwrap.report.blocks import Block, Listing, Passage, ReportContext, ReportSection
from htkwrap.report.training import summarise_choices
from htkwrap.runtime.cache import get_versions

TITLE = "Method"
# A work is listed if the text cites it by these words.
REFERENCES = {
    "Baevski et al., 2020": "A. Baevski, Y. Zhou, A. Mohamed and M. Auli. wav2vec 2.0: A Framework for "
    "Self-Supervised Learning of Speech Representations. NeurIPS, 2020.",
    "Busso et al., 2007": "C. Busso, S. Lee and S. S. Narayanan. Using Neutral Speech Models for Emotional "
    "Speech Analysis. Interspeech, 2007.",
    "Chen et al., 2022": "S. Chen and others. WavLM: Large-Scale Self-Supervised Pre-Training for Full Stack "
    "Speech Processing. IEEE Journal of Selected Topics in Signal Processing, 2022.",
    "Eyben et al., 2010": "F. Eyben, M. Wöllmer and B. Schuller. openSMILE: The Munich Versatile and Fast "
    "Open-Source Audio Feature Extractor. ACM Multimedia, 2010.",
    "Eyben et al., 2016": "F. Eyben and others. The Geneva Minimalistic Acoustic Parameter Set (GeMAPS) for "
    "Voice Research and Affective Computing. IEEE Transactions on Affective Computing, 2016.",
    "Holm, 1979": "S. Holm. A Simple Sequentially Rejective Multiple Test Procedure. Scandinavian Journal of "
    "Statistics, 1979.",
    "Hsu et al., 2021": "W.-N. Hsu and others. HuBERT: Self-Supervised Speech Representation Learning by "
    "Masked Prediction of Hidden Units. IEEE/ACM Transactions on Audio, Speech, and Language Processing, "
    "2021.",
    "Hübner et al.": "D. Hübner, R. Böck and A. Wendemuth. Application of HMMs for the Recognition of "
    "Emotional Sequences in the Valence-Arousal Space.",
    "Ma et al., 2024": "Z. Ma and others. EmoBox: Multilingual Multi-corpus Speech Emotion Recognition "
    "Toolkit and Benchmark. Interspeech, 2024.",
    "Pedregosa et al., 2011": "F. Pedregosa and others. Scikit-learn: Machine Learning in Python. Journal of "
    "Machine Learning Research, 2011.",
    "Radford et al., 2023": "A. Radford and others. Robust Speech Recognition via Large-Scale Weak "
    "Supervision. ICML, 2023.",
    "Schuller et al., 2016": "B. Schuller and others. The INTERSPEECH 2016 Computational Paralinguistics "
    "Challenge: Deception, Sincerity & Native Language. Interspeech, 2016.",
    "Silero Team, 2021": "Silero Team. Silero VAD: a pretrained voice activity detector. "
    "https://github.com/snakers4/silero-vad, 2021.",
    "Young et al., 2006": "S. Young and others. The HTK Book (for HTK Version 3.4). Cambridge University "
    "Engineering Department, 2006.",
}
HEADLINES = {
    "uar": "Classes were scored by the unweighted average recall (UAR).",
    "ccc": "Numbers were scored by Lin's concordance correlation coefficient (CCC).",
    "accuracy": "Sequences were scored by accuracy: the emotions that were found in order, less those that "
    "were inserted, over the true ones.",
}
FILES = {"config": "config for HCopy", "prototype": "prototype", "edit": "script for HHEd"}


def report_method(context: ReportContext) -> ReportSection:
    """Make the section that says what was done, with the values that were used and no others."""
    plan = context.plan
    passages = [
        Passage("Data", _describe_data(context)),
        Passage("Evaluation", _describe_evaluation(context)),
        *(_describe_systems(context, plan) if isinstance(plan, UtterancePlan) else ()),
        *(_describe_recogniser(context, plan) if isinstance(plan, SequencePlan) else ()),
        Passage("Variants", _describe_variants(context)),
        Passage("Software", _describe_software(context)),
    ]
    passages.append(Passage("References", _list_references(context, passages)))
    blocks: list[Block] = [passage for passage in passages if passage.paragraphs]
    for key, file in context.htk_files.items():
        blocks.append(Listing(f"The {FILES[key.rpartition('.')[2]]}, {file.name} ({key})", file.text))
    return ReportSection(TITLE, blocks)


def _name(context: ReportContext, name: str) -> str:
    """Quote a name, with the recipe's own word for it where the report shows another."""
    shown = context.display_name(name)
    return f"\u201c{shown}\u201d" + (f" ({name})" if shown != name else "")


def _count_speech(data: Dataset) -> str:
    speakers = data.column("speaker")
    people = format_count(len(set(speakers) - {""}), "known speaker" if "" in speakers else "speaker")
    return (
        f"{format_count(len(data), 'item')} by {people} ({data.samples.sum() / data.rate / 60:.1f} minutes)"
    )


def _describe_data(context: ReportContext) -> list[str]:
    recipe, corpus, paragraphs = context.plan.recipe, context.plan.corpus, []
    sources = recipe.keyed_corpora
    for (key, source), name in zip(sources.items(), name_corpora(list(sources.values())), strict=True):
        role = "Test corpus" if key.startswith("test_") else "Corpus"
        share = (
            f"It gave {_count_speech(corpus.take(corpus.column('corpus') == name))}."
            if len(sources) > 1
            else ""
        )
        paragraphs.append(join_sentences(f"{role} {_name(context, name)}: {source.describe()}", share))
    totals = Counter(label for item in corpus.utterances for label in item.emotions if label)
    sizes = join_with_and(f"{label} ({totals[label]:,})" for label in sorted(totals)) if totals else ""
    left_out = group_reasons(reason for _, reason in context.findings.excluded)
    paragraphs.append(
        join_sentences(
            "The corpora were pooled in this order." if len(recipe.corpora) > 1 else "",
            f"In all, {_count_speech(corpus)} were used" + (f", with the labels {sizes}." if sizes else "."),
            *(f"Left out were {format_count(count, 'item')}: {reason}." for reason, count in left_out),
            f"All audio was analysed at {corpus.rate:,} Hz.",
        )
    )
    if recipe.augment:
        paragraphs.append(recipe.augment.describe())
    return paragraphs


def _describe_evaluation(context: ReportContext) -> list[str]:
    plan, paragraphs = context.plan, []
    recipe = plan.recipe
    if isinstance(plan, UtterancePlan):
        paragraphs += [_describe_task(context, plan, name, task) for name, task in plan.tasks.items()]
    for name, protocol in recipe.protocols.items():
        account = protocol.describe(plan.folds[name], isinstance(plan, UtterancePlan), context.has_gain)
        paragraphs.append(f"Protocol {_name(context, name)}: {account}")
    has_tests = len(context.select_rows("paired")) or context.variants
    groups = f"Scores were also given by {join_with_and(recipe.report_by)}." if recipe.report_by else ""
    scoring = join_sentences(
        *(HEADLINES[metric] for metric in dict.fromkeys(map(context.get_metric, context.scores))),
        "Each score is over the test items of all folds together. Its 95 % interval is a percentile "
        f"bootstrap, from {RESAMPLES:,} resamplings of the test speakers.",
        groups,
        has_tests
        and "Differences were tested by a two-sided permutation test that swaps two results speaker by "
        f"speaker, with all swaps or at most {2**EXACT_UP_TO:,}. Holm's correction (Holm, 1979) was over "
        "the comparisons within one task and protocol.",
        f"Every random choice had the seed {recipe.seed}.",
    )
    return [*paragraphs, scoring]


def _describe_task(context: ReportContext, plan: UtterancePlan, name: str, task: Task) -> str:
    opening = f"The task {_name(context, name)} was to"
    if not task.labels:
        if task.from_coordinates:
            places = dict(zip(plan.corpus.column("emotion")[task.taken], task.truth[task.taken], strict=True))
            listed = join_with_and(f"{emotion} {place:g}" for emotion, place in sorted(places.items()))
            return f"{opening} predict a number, which was each emotion's fixed place: {listed}."
        raters = plan.recipe.targets[name]
        source = f"the mean of the columns {join_with_and(raters)}" if raters else "the column of that name"
        return f"{opening} predict a number: {source}."
    emotions = plan.corpus.column("emotion")
    members = {label: sorted(set(emotions[task.truth == number])) for number, label in enumerate(task.labels)}
    classes = [label if own == [label] else f"{label} ({', '.join(own)})" for label, own in members.items()]
    return f"{opening} tell {len(classes)} classes apart: {join_with_and(classes)}."


def _describe_systems(context: ReportContext, plan: UtterancePlan) -> Iterator[Passage]:
    """Describe the neutral models, which all systems share, and then each system for whole utterances."""
    recipe = plan.recipe
    if recipe.modelled_streams:
        yield Passage("Neutral speech models", _describe_neutral_models(plan))
    units = "corpora" if recipe.hold_out == "corpus" else f"speakers, in up to {INNER_FOLDS} folds"
    for name, system in recipe.full_systems.items():
        if system.saved:
            use = (
                "was adapted to each fold's training part by a ridge regression on to its errors, as far "
                "as that did no worse on inner folds"
                if system.adapt
                else "was scored as it is"
            )
            part = f", system {system.system}," if system.system else ""
            paragraphs = [f"The saved model {Path(system.saved).name}{part} {use}."]
        else:
            measures = context.outcome.measures[name]
            paragraphs = [
                join_sentences(
                    describe_trimming() if recipe.audio.trim else "Utterances were measured untrimmed.",
                    *measures.descriptions,
                    f"That gave {format_count(measures.size, 'measure')} for each utterance.",
                ),
                join_sentences(
                    *(
                        learner.describe("scores" in system.named_measures)
                        for learner in recipe.list_learners(name)
                    ),
                    _has_choices(recipe.list_learners(name))
                    and f"Those choices were made on held-out training {units}.",
                    _describe_choices(context, name),
                ),
            ]
        yield Passage(f"System {_name(context, name)}", paragraphs)
    if recipe.threshold:
        yield Passage("Threshold", [recipe.threshold.describe()])


def _has_choices(learners: Sequence[LearnerSettings]) -> bool:
    """Tell whether any of them chooses a setting, its experts' weights or the scale of its priors."""
    return any(
        learner.grid or {"weighted", "corpus"} & {getattr(learner, key, "") for key in ("combine", "priors")}
        for learner in learners
    )


def _describe_neutral_models(plan: UtterancePlan) -> list[str]:
    recipe, speech = plan.recipe, plan.reference.speech
    reference = recipe.reference
    if reference.models:
        files = join_with_and(Path(file).name for file in reference.models)
        origin = f"The HMMs of neutral speech (Busso et al., 2007) were not trained, but taken from {files}."
        training = ""
    else:
        assert speech
        origin = (
            "One HMM for each class of phones was trained on a neutral reference (Busso et al., 2007), with "
            f"the features that each system names below. Reference: {reference.describe()} "
            f"It gave {_count_speech(speech.take(~speech.held_out))} to train on."
        )
        training = recipe.model.describe()
    level = (
        "For these models alone, one gain for each corpus brought the mean RMS of its neutral speech to that "
        "of the reference."
        if recipe.audio.level != "none"
        else "The speech kept its own level."
    )
    adaptation = recipe.adaptation and recipe.adaptation.describe()
    return [
        join_sentences(origin, reference.describe_labels(), reference.describe_classes()),
        join_sentences(training, level, adaptation, recipe.decoding.describe()),
    ]


def _describe_recogniser(context: ReportContext, plan: SequencePlan) -> Iterator[Passage]:
    """Describe the recogniser of sequences, which all systems share but for their speakers."""
    recipe = plan.recipe
    streams = [f"The stream {name} was {stream.describe()}." for name, stream in recipe.features.items()]
    speakers = [
        f"{_name(context, name)} was trained and tested on {recipe.systems[name]} speakers"
        for name in plan.groups
    ]
    labels = sorted({label for item in plan.corpus.utterances for label in item.emotions})
    has_gaps = recipe.unlabelled == "pause"
    paragraphs = [
        join_sentences(*streams, "They were joined frame by frame." if len(streams) > 1 else ""),
        "Time without a label was taken for pause, so the speech had to be found." if has_gaps else "",
        join_sentences("Each emotion had one HMM (Hübner et al.).", recipe.model.describe()),
        *recipe.describe_method(labels),
        join_sentences(
            f"The system {join_with_and(speakers)}.",
            *(_describe_choices(context, name) for name in plan.groups),
        ),
    ]
    yield Passage("The recogniser", [paragraph for paragraph in paragraphs if paragraph])


def _describe_choices(context: ReportContext, system: str) -> str:
    """Say what the folds of the main protocol chose."""
    protocol = context.plan.recipe.main_protocol
    rows = context.select_rows("choices", system=system, protocol=protocol)
    if not len(rows):
        return ""
    sentences = []
    for choices in summarise_choices(rows).to_dict("records"):
        where = f"For {context.quote_system(system)}" + (
            f" on {choices['task']}" if "task" in choices else ""
        )
        values = [
            f"{key} {value}"
            for key, value in choices.items()
            if value and key not in ("system", "task", "protocol")
        ]
        sentences.append(f"{where} under {protocol}, the folds' medians were: {join_with_and(values)}.")
    return " ".join(sentences)


def _describe_variants(context: ReportContext) -> list[str]:
    if not context.variants:
        return []
    opening = (
        "Each variant changed these keys of the recipe and nothing else. A value of null removes a part."
    )
    return [opening] + [
        ("A point of the sweep" if variant.is_swept else f"The variant {_name(context, variant.name)}")
        + f": {'; '.join(f'{key} = {value}' for key, value in variant.changes.items())}."
        for variant in context.variants
    ]


def _describe_software(context: ReportContext) -> list[str]:
    recipe, versions = context.plan.recipe, get_versions()
    libraries = [
        f"Python {platform.python_version()}",
        f"NumPy {versions['numpy']}",
        f"SciPy {versions['scipy']}",
        f"scikit-learn {versions['scikit-learn']} (Pedregosa et al., 2011)",
    ]
    encoders = [stream for stream in recipe.features.values() if isinstance(stream, Encoder)]
    libraries += [f"PyTorch {version('torch')}"] if encoders else []
    if set(OPENSMILE) & set(getattr(recipe, "used_measures", ())):
        libraries.append(f"opensmile {version('opensmile')}")
    engine = (
        "its built-in engine, which follows the algorithms of HTK 3.4.1"
        if context.engine == "built-in"
        else context.engine
    )
    templates = (
        f"HTK's files came from the templates in {Path(recipe.templates).name}." if recipe.templates else ""
    )
    return [
        join_sentences(
            f"The run was made with htkwrap {versions['htkwrap']}, on {join_with_and(libraries)}.",
            context.outcome.histories and f"HMMs were trained and decoded by {engine} (Young et al., 2006).",
            templates,
            *(encoder.describe_weights() for encoder in encoders),
        )
    ]


def _list_references(context: ReportContext, passages: list[Passage]) -> list[str]:
    text = " ".join(paragraph for passage in passages for paragraph in passage.paragraphs)
    corpora = filter(None, (source.known_corpus for source in context.plan.recipe.sources.values()))
    entries = {citation: entry for citation, entry in REFERENCES.items() if citation in text}
    entries |= {corpus.citation: f"{corpus.citation}. {corpus.title}." for corpus in corpora}
    return [entries[citation] for citation in sorted(entries)]
