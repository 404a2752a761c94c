"""Writes the report: one HTML file, with each of its figures and tables also as a file for a paper."""

from base64 import b64encode
from functools import partial
from pathlib import Path

from htkwrap.core.words import join_with_and
from htkwrap.data.pooling import name_corpora
from htkwrap.formats.files import make_file_names
from htkwrap.report import canvas, classes, method, neutral, overview, results, sequence, training, variants
from htkwrap.report.blocks import Caution, Plot, ReportContext, ReportTable
from htkwrap.report.canvas import Picture, render_figure
from htkwrap.report.html import fill_template
from htkwrap.report.latex import fit_to_page, format_latex
from htkwrap.report.prose import format_latex_text, format_markdown
from htkwrap.runtime.context import get_runtime

# Each looks for what it shows in the outcome, whichever experiment made it.
SECTIONS = (
    overview.report_overview,
    results.report_results,
    results.report_differences,
    results.report_across_corpora,
    variants.report_variants,
    classes.report_confusions,
    classes.report_targets,
    results.report_groups,
    results.report_speakers,
    classes.report_errors,
    neutral.report_likelihoods,
    neutral.report_importance,
    sequence.report_space,
    training.report_tuning,
    training.report_curves,
    method.report_method,
    training.report_data,
    sequence.report_transitions,
)


def write_report(folder: Path, context: ReportContext) -> None:
    """Write `report.html` into a run's folder, and its figures, its tables and its method beside it."""
    sections = [section for make in SECTIONS if (section := make(context)).blocks]
    blocks = [block for section in sections for block in section.blocks]
    tables = [block for block in blocks if isinstance(block, ReportTable)]
    plots = [block for block in blocks if isinstance(block, Plot)]
    names = {
        id(block): name
        for kind in (tables, plots)
        for block, name in zip(kind, make_file_names(member.name for member in kind), strict=True)
    }

    sources = {names[id(table)]: format_latex(table) for table in tables}
    (folder / "tables").mkdir()
    for name, source in sources.items():
        (folder / "tables" / f"{name}.tex").write_text(source, "utf-8")
    [account] = [section for section in sections if section.title == method.TITLE]
    (folder / "method.md").write_text(format_markdown(account), "utf-8")
    (folder / "method.tex").write_text(format_latex_text(account), "utf-8")
    pictures = dict(
        zip((names[id(plot)] for plot in plots), _draw_plots(plots, context.synthetic), strict=True)
    )
    (folder / "figures").mkdir()
    for name, picture in pictures.items():
        (folder / "figures" / f"{name}.svg").write_bytes(picture.svg)
        (folder / "figures" / f"{name}.pdf").write_bytes(picture.pdf)

    undrawable = list(dict.fromkeys(label for picture in pictures.values() for label in picture.undrawable))
    if undrawable:
        notice = (
            f"No font on this computer can draw {join_with_and(undrawable[:10])}, "
            "so figures give such characters as code points. The tables have the names themselves. "
            "Install a font for them, such as Noto's, or rename them with corpus.merge."
        )
        get_runtime().progress.say(f"Notice: {notice}")
        sections[0] = sections[0]._replace(blocks=[*sections[0].blocks, Caution(notice)])

    recipe = context.plan.recipe
    page = fill_template(
        "report",
        title=recipe.title or context.name,
        corpora=map(context.display_name, name_corpora(list(recipe.keyed_corpora.values()))),
        context=context,
        sections=sections,
        name_of=lambda block: names[id(block)],
        pictures=pictures,
        sources=sources,
        fit=fit_to_page,
        base64=lambda content: b64encode(content).decode(),
    )
    (folder / "report.html").write_text(page, "utf-8")


def _draw_plots(plots: list[Plot], synthetic: bool) -> list[Picture]:
    draw = partial(
        render_figure, footnote=("synthetic speech" if synthetic else ""), font=canvas.make_small_font()
    )
    # matplotlib's settings are global, so figures cannot be drawn on threads.
    return list(get_runtime().workers.local.map(draw, [plot.draw for plot in plots], holds_gil=True))
