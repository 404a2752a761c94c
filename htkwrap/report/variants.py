"""Reports how each variant of a recipe scores beside the recipe itself."""

from functools import partial

import pandas as pd

from htkwrap.evaluation.metrics import METRICS, format_p
from htkwrap.recipes.outcome import ResultKey
from htkwrap.report.blocks import CELL, Block, Plot, ReportContext, ReportSection, ReportTable, format_score
from htkwrap.report.canvas import Canvas
from htkwrap.report.palette import choose_system_looks
from htkwrap.report.results import CORPORA

READING = (
    "The difference is the variant's score minus the recipe's, on the same items in the same folds. p is "
    "from a two-sided permutation test that swaps the two speaker by speaker, with Holm's correction for "
    "the number of variants. Every variant is scored on the test data, so the best of them flatters."
)
UNPAIRED = "A point of the sweep without a difference tests other items than the recipe does."


def report_variants(context: ReportContext) -> ReportSection:
    """Make the section with each variant's score, its difference from the recipe, and their paired test."""
    table = context.select_rows("variants")
    if not len(table):
        return ReportSection("", [])
    blocks: list[Block] = []
    swept = {
        variant.name: ", ".join(variant.changes.values()) for variant in context.variants if variant.is_swept
    }
    for metric, rows in table.assign(corpora=table.get("corpora", "")).groupby("metric", sort=False):
        blocks.append(_tabulate_variants(context, rows, str(metric)))
        if len(points := rows[rows["variant"].isin(swept)]):
            axis = METRICS[metric].axis
            draw = partial(
                _draw_sweep,
                points.assign(variant=points["variant"].map(swept)),
                list(context.plan.recipe.sweep),
                axis,
            )
            blocks.append(Plot("sweep", f"{axis} at each point of the sweep, with 95 % intervals.", draw))
    return ReportSection(
        "Variants", [*blocks, READING, *([UNPAIRED] if table["difference"].isna().any() else [])]
    )


def _tabulate_variants(context: ReportContext, variants: pd.DataFrame, metric: str) -> ReportTable:
    """Make one table, in which each of the recipe's results is followed by its variants."""
    rows = []
    for (against, task, protocol, corpora), group in variants.groupby(
        ["against", "task", "protocol", "corpora"], sort=False
    ):
        test = [
            context.name_task(task),
            ", ".join(filter(None, [context.name_protocol(protocol), CORPORA[corpora]])),
        ]
        if len(own := group["recipe_value"].dropna()):
            key = ResultKey(against, task, protocol)
            score = (own.iloc[0],) if corpora else context.get_headline(key)
            rows.append(
                [*test, context.display_name(against), "the recipe", format_score(metric, *score), "", ""]
            )
        for row in group.itertuples():
            is_paired = not pd.isna(row.difference)
            rows.append(
                [
                    *test,
                    *map(context.display_name, (row.system, row.variant)),
                    format_score(metric, row.value, row.low, row.high),
                    format_score(metric, row.difference, row.difference_low, row.difference_high)
                    if is_paired
                    else "",
                    "" if pd.isna(row.p) else format_p(row.p),
                ]
            )
    header = ["task", "protocol", "system", "variant", METRICS[metric].title, "difference", "p (Holm)"]
    caption = f"{METRICS[metric].axis} of the recipe and its variants, with 95 % intervals."
    name = "variants" if context.plan.recipe.variants else "sweep"
    return ReportTable(name, caption, header, rows, 4).move_constants_to_caption("task", "protocol", "system")


def _draw_sweep(table: pd.DataFrame, keys: list[str], axis: str, canvas: Canvas) -> None:
    positions = {point: position for position, point in enumerate(table["variant"].unique())}
    names = table[[*CELL, "corpora"]].agg(lambda parts: ", ".join(filter(None, parts)), axis=1)
    lines = dict(iter(table.groupby(names, sort=False)))
    canvas.set_legend(looks := choose_system_looks(lines))
    axes = canvas.add_categories(list(positions), ", ".join(map(canvas.prepare_label, keys)), axis, 2.4)
    for index, (name, rows) in enumerate(lines.items()):
        x = rows["variant"].map(positions) + 0.2 * (index - (len(lines) - 1) / 2) / len(lines)
        axes.plot(x, rows["value"], **looks[name])
        axes.vlines(x, rows["low"], rows["high"], color=looks[name]["color"], linewidth=0.7)
