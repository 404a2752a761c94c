"""The systems side by side: in one figure, and across corpora in one table."""

from functools import partial

import numpy as np
import pandas as pd

from htkwrap.evaluation.metrics import METRICS
from htkwrap.recipes.outcome import Cell
from htkwrap.report.blocks import Best, Block, Context, Plot, Section, Table, score_text
from htkwrap.report.canvas import Canvas
from htkwrap.report.palette import GREY, system_looks

MOST_TESTS = 24  # in the figure
BOUNDS = ["value", "low", "high"]


def figures(context: Context) -> list[Block]:
    """One for each metric on which systems meet."""
    rows = []
    is_named = len({cell.task for cell in context.scores}) > 1
    for cell in context.scores:
        task, metric = f"{context.task(cell.task)}, " * is_named, context.metric(cell)
        about = metric, context.shown(cell.system), context.chance(cell)
        if not context.is_matrix(cell):
            rows.append((*about, task + context.protocol(cell.protocol), *context.headline(cell)))
        for each in _cells(context, cell).itertuples() if context.is_matrix(cell) else ():
            rows.append((*about, f"{task}{each.train} to {each.test}", each.value, each.low, each.high))
    table = pd.DataFrame(rows, columns=["metric", "system", "chance", "test", *BOUNDS])
    caption = "The systems' {}, with 95 % intervals. Dashes mark the score of guessing."
    return [
        Plot(
            f"systems_{metric}",
            caption.format(METRICS[metric].title),
            partial(_draw, own, METRICS[metric].axis),
        )
        for metric, own in table.groupby("metric", sort=False)
        if own["system"].nunique() > 1 and own["test"].nunique() <= MOST_TESTS
    ]


def _draw(table: pd.DataFrame, axis: str, canvas: Canvas) -> None:
    looks, (places, tests) = system_looks(table["system"].unique(), linestyle=""), pd.factorize(table["test"])
    canvas.legend(looks)
    axes = canvas.categories(list(tests), "", axis)
    for number, (system, look) in enumerate(looks.items()):
        own = (table["system"] == system).to_numpy()
        x = places[own] + 0.6 * (number - (len(looks) - 1) / 2) / len(looks)
        axes.vlines(x, table["low"][own], table["high"][own], color=look["color"])
        axes.plot(x, table["value"][own], **look)
    chance, x = table.groupby(places)["chance"].mean(), np.arange(len(tests))
    axes.hlines(chance, x - 0.4, x + 0.4, color=GREY, linestyle="--", linewidth=0.8)


def across_corpora(context: Context) -> Section:
    blocks: list[Block] = []
    cells = list(filter(context.is_matrix, context.scores))
    for task, protocol in dict.fromkeys(cell[1:] for cell in cells):
        rivals = [cell for cell in cells if cell[1:] == (task, protocol)]
        metric, rows = context.metric(rivals[0]), []
        scores = pd.concat([_cells(context, cell).assign(system=cell.system) for cell in rivals])
        for corpora, own in scores.groupby(["train", "test"]):
            is_best = (own["value"] == own["value"].max()) & (len(own) > 1)
            texts = {
                name: Best(text) if best else text
                for name, text, best in zip(own["system"], own["text"], is_best, strict=True)
            }
            rows.append([*corpora, *(texts.get(cell.system, "") for cell in rivals)])
        caption = f"{METRICS[metric].axis} within and across corpora (task: {context.task(task)})."
        header = ["trained on", "tested on", *(context.shown(cell.system) for cell in rivals)]
        blocks.append(Table(f"corpora_{task}_{protocol}", caption, header, rows, 2).without_constant())
    for cell in cells:
        caption = (
            f"{METRICS[context.metric(cell)].title} of {context.title(cell)}. A row is the training corpus, "
            "and a column the test corpus."
        )
        matrix = _cells(context, cell).pivot(index="train", columns="test", values="text")
        table = matrix.reset_index(names="trained on", allow_duplicates=True)
        blocks.append(Table.of("_".join(["matrix", *cell]), caption, table, folded=True))
    return Section("Across corpora", blocks)


def _cells(context: Context, cell: Cell) -> pd.DataFrame:
    rows = context.rows("matrix", **cell._asdict(), metric=(metric := context.metric(cell)))
    texts = [score_text(metric, *score) for score in rows[BOUNDS].to_numpy()]
    return rows.assign(
        text=texts, train=rows["train"].map(context.shown), test=rows["test"].map(context.shown)
    )
