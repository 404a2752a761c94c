"""The scores, what each is worth, and whether systems differ."""

import numpy as np
import pandas as pd

from htkwrap.evaluation.metrics import METRICS
from htkwrap.evaluation.statistics import LEAST_SPEAKERS, RESAMPLES
from htkwrap.experiments.outcome import Cell
from htkwrap.report.blocks import CELL, Block, Context, Section, Table, counted, listed, score_text

SPEAKERS = {False: "new", True: "shared", None: "unknown"}
WORTH = {
    False: "No tested speaker is heard in training, so the score holds for new speakers in such recordings.",
    True: "The same speakers are heard in training and test, so the score does not hold for new speakers.",
    None: "Some speakers are unknown and may be on both sides, so the score may not hold for new ones.",
}
# Results of one kind share a table. By their headline metric: its name, and what it needs said.
KINDS = {
    "uar": ("results", "Accuracy is the share of all items that got the right class."),
    "ccc": ("results_targets", ""),
    "accuracy": (
        "results_sequences",
        "The accuracy of a sequence is its emotions that were found, less those inserted, "
        "as a share of the true ones.",
    ),
}


def results(context: Context) -> Section:
    recipe, blocks = context.plan.recipe, list[Block]()
    for headline, (name, meaning) in KINDS.items():
        if cells := [cell for cell in context.scores if context.metric(cell) == headline]:
            metrics = list(dict.fromkeys(metric for cell in cells for metric in context.scores[cell]))
            meanings = [
                METRICS[metric].meaning or meaning for metric in metrics if metric not in ("uar", "ccc")
            ]
            blocks += [_scores(context, name, cells, metrics), " ".join(meanings)]
    bounds = [context.headline(cell).low for cell in context.scores]
    if not np.isnan(bounds).all():
        blocks.append(
            f"In brackets: 95 % intervals from {RESAMPLES:,} resamplings of the test speakers. "
            "results.csv has one for every metric."
            + " An item whose speaker is unknown counts as a speaker, which makes them too narrow."
            * ("" in context.plan.corpus.column("speaker"))
        )
    if np.isnan(bounds).any():
        blocks.append(
            f"Where no interval is given, there are too few speakers for one: fewer than {LEAST_SPEAKERS}."
        )
    blocks += [
        f"Protocol {context.protocol(name)}: {_in_words(context, name)}" for name in context.shared_speakers
    ]
    if recipe.augment:
        kinds = [name for name, value in recipe.augment if value and name != "copies"]
        copies = counted(recipe.augment.copies, "altered copy", "altered copies")
        blocks.append(
            f"Training was augmented with {copies} of each item ({listed(kinds)}). No copy is tested."
        )
    if recipe.published:
        blocks.append(f"Published figures: {recipe.published.source}.")
    return Section("Results", [*blocks, *dict.fromkeys(context.outcome.notes)])


def _scores(context: Context, name: str, cells: list[Cell], metrics: list[str]) -> Table:
    rows, headline = [], context.metric(cells[0])
    tasks, protocols = (
        [*dict.fromkeys(getattr(cell, part) for cell in cells)] for part in ("task", "protocol")
    )
    for cell in sorted(cells, key=lambda cell: (tasks.index(cell.task), protocols.index(cell.protocol))):
        row = cell._asdict() | {"protocol": context.protocol(cell.protocol)}
        row["speakers"] = SPEAKERS[context.shared_speakers[cell.protocol]]
        for metric, score in context.scores[cell].items():
            with_interval = metric == headline or not METRICS[metric].percent
            row[METRICS[metric].title] = score_text(metric, *score[: 3 if with_interval else 1])
        figures = context.published(cell)
        if published := [
            f"{METRICS[key].title} {value:g}" for key, value in figures.items() if key in metrics
        ]:
            row["published"] = ", ".join(published)
        rows.append(row)
    caption = "Scores in percent" if METRICS[headline].percent else "Scores of the numeric targets"
    caption += ", pooled over folds" + ", on synthetic speech" * context.synthetic
    return Table.of(name, f"{caption}.", pd.DataFrame(rows), len(CELL) + 1)


def _in_words(context: Context, name: str) -> str:
    protocol, folds = context.plan.recipe.protocols[name], getattr(context.plan, "folds", {}).get(name, [])
    unit = protocol.column
    in_turn = (
        f"the items are tested in folds by {unit}, each by a system trained on the others."
        if protocol.folds
        else f"each {unit} in turn is tested by a system trained on the others."
    )
    words = {
        "random": f"{counted(protocol.repeats, 'seeded split')}, "
        "each testing {100 * protocol.test:g} % of the items.",
        "speaker": in_turn,
        "group": in_turn,
        "fixed": f"the training and test parts that the column {unit} names"
        + (", with its dev part for tuning." if any(len(fold.dev) for fold in folds) else "."),
        "corpus": "trained on the corpus, and tested on the test corpus.",
        "matrix": "trained on one corpus at a time. The score pools the cells of the table Across corpora.",
    }[protocol.split]
    sentences = [words, WORTH[context.shared_speakers[name]]]
    if protocol.normalise:
        sentences.append(
            "Measures are standardised over all of each speaker's items, without their labels, "
            "so it takes many "
            "varied recordings of a new speaker to reach this score."
        )
    if protocol.enrol:
        sentences.append(
            f"Each speaker is enrolled with {counted(protocol.enrol, 'neutral item')} of their own, "
            "which are not "
            "tested; a new speaker needs the same."
        )
    if context.plan.recipe.audio.level != "none" and protocol.level_from == "corpus":
        sentences.append("The gain comes from all of the corpus's neutral speech, test files included.")
    return " ".join(sentences)


def p_text(p: float, equals: str = "") -> str:
    return "undefined" if np.isnan(p) else "< 0.001" if p < 0.001 else f"{equals}{p:.3f}"


def differences(context: Context) -> Section:
    table = context.rows("paired")
    rows = [
        [
            *(pair.task, context.protocol(pair.protocol), pair.first_system, pair.second_system),
            METRICS[pair.metric].title,
            score_text(pair.metric, pair.difference, pair.low, pair.high),
            *(p_text(pair.p), p_text(pair.p_holm), str(pair.speakers)),
        ]
        for pair in table.itertuples()
    ]
    if not rows:
        return Section("", [])
    header = [
        "task",
        "protocol",
        "first",
        "second",
        "metric",
        "second less first",
        "p",
        "p (Holm)",
        "speakers",
    ]
    words = (
        "p is from a two-sided permutation test that swaps the two systems' results speaker by speaker, "
        "on the "
        "speakers that both tested. Holm's p allows for testing several pairs in one task and protocol."
        + " With fewer than six speakers no difference can reach p < 0.05."
        * bool(table["speakers"].min() < 6)
    )
    caption = "Paired differences between systems, with 95 % intervals."
    return Section("Do the systems differ?", [Table("paired", caption, header, rows, 5), words])


def across_corpora(context: Context) -> Section:
    blocks: list[Block] = []
    for cell in context.scores:
        metric = context.metric(cell)
        if len(rows := context.rows("matrix", **cell._asdict(), metric=metric)):
            texts = [score_text(metric, *score) for score in rows[["value", "low", "high"]].to_numpy()]
            matrix = rows.assign(text=texts).pivot(index="train", columns="test", values="text")
            caption = (
                f"{METRICS[metric].title} of {context.title(cell)}. A row is the training corpus, "
                "and a column the test corpus."
            )
            table = matrix.reset_index(names="trained on", allow_duplicates=True)
            blocks.append(Table.of("_".join(["matrix", *cell]), caption, table))
    return Section("Across corpora", blocks)
