"""The report: one HTML file, with each of its figures and tables also as a file for a paper."""

from base64 import b64encode
from functools import partial
from pathlib import Path

from htkwrap.data.pooling import corpus_names
from htkwrap.recipes.loading import as_yaml
from htkwrap.report import canvas, classes, neutral, overview, results, sequence, training
from htkwrap.report.blocks import Caution, Context, Plot, ReportTable, listed
from htkwrap.report.canvas import Picture, render
from htkwrap.report.html import fill
from htkwrap.report.latex import fit, latex
from htkwrap.report.naming import file_names
from htkwrap.runtime.context import current

# Each looks for what it shows in the outcome, whichever experiment made it.
SECTIONS = (
    overview.overview,
    results.results,
    results.differences,
    results.across_corpora,
    training.sweep,
    classes.classes,
    classes.targets,
    results.groups,
    results.speakers,
    classes.errors,
    neutral.likelihoods,
    neutral.importance,
    sequence.space,
    training.tuning,
    training.curves,
    training.data,
    sequence.transitions,
)


def write_report(folder: Path, context: Context) -> None:
    sections = [section for make in SECTIONS if (section := make(context)).blocks]
    blocks = [block for section in sections for block in section.blocks]
    tables = [block for block in blocks if isinstance(block, ReportTable)]
    plots = [block for block in blocks if isinstance(block, Plot)]
    names = {
        id(block): name
        for kind in (tables, plots)
        for block, name in zip(kind, file_names(each.name for each in kind), strict=True)
    }

    sources = {names[id(table)]: latex(table) for table in tables}
    (folder / "tables").mkdir()
    for name, source in sources.items():
        (folder / "tables" / f"{name}.tex").write_text(source, "utf-8")
    pictures = dict(zip((names[id(plot)] for plot in plots), _drawn(plots, context.synthetic), strict=True))
    (folder / "figures").mkdir()
    for name, picture in pictures.items():
        (folder / "figures" / f"{name}.svg").write_bytes(picture.svg)
        (folder / "figures" / f"{name}.pdf").write_bytes(picture.pdf)

    undrawable = list(dict.fromkeys(label for picture in pictures.values() for label in picture.undrawable))
    if undrawable:
        notice = (
            f"No font on this computer can draw {listed(undrawable[:10])}, "
            "so figures give such characters as code points. The tables have the names themselves. "
            "Install a font for them, such as Noto's, or rename them with corpus.merge."
        )
        current().progress.say(f"Notice: {notice}")
        sections[0] = sections[0]._replace(blocks=[*sections[0].blocks, Caution(notice)])

    recipe = context.plan.recipe
    page = fill(
        "report",
        title=recipe.title or context.name,
        corpora=map(context.shown, corpus_names(list(recipe.keyed_corpora.values()))),
        context=context,
        sections=sections,
        name_of=lambda block: names[id(block)],
        pictures=pictures,
        sources=sources,
        fit=fit,
        base64=lambda content: b64encode(content).decode(),
        recipe=as_yaml(recipe),
    )
    (folder / "report.html").write_text(page, "utf-8")


def _drawn(plots: list[Plot], synthetic: bool) -> list[Picture]:
    draw = partial(render, footnote="synthetic speech" * synthetic, font=canvas.small_font())
    # matplotlib's settings are global, so figures cannot be drawn on threads.
    return list(current().workers.local.map(draw, [plot.draw for plot in plots], holds_gil=True))
