"""The report as one HTML file."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from htkwrap.experiments.neutral.plan import NeutralPlan
from htkwrap.recipe.loading import as_yaml
from htkwrap.report import common, neutral, sequence
from htkwrap.report.blocks import Context, Plot
from htkwrap.report.style import render
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import versions
from htkwrap.shipped import TEMPLATES


def write_report(folder: Path, context: Context) -> None:
    plan = context.plan
    own = (
        neutral.sections(context, plan) if isinstance(plan, NeutralPlan) else sequence.sections(context, plan)
    )
    sections = [
        common.results(context),
        *common.sweep(context),
        *own,
        *common.choices(context),
        common.speakers(context),
    ]
    sections += [common.training(context), common.data(context)]

    plots = [block for section in sections for block in section.blocks if isinstance(block, Plot)]
    figures, synthetic = folder / "figures", context.synthetic
    figures.mkdir()
    # matplotlib's settings are global, so figures cannot be drawn on threads.
    images = current().workers.map_processes(lambda plot: render(plot, figures, synthetic), plots)
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.j2").render(
        title=plan.recipe.title or context.name,
        corpus=Path(plan.recipe.corpus.path).name,
        context=context,
        version=versions()["htkwrap"],
        sections=sections,
        images={plot.name: b64encode(image).decode() for plot, image in zip(plots, images, strict=True)},
        recipe=as_yaml(plan.recipe),
    )
    (folder / "report.html").write_text(page, "utf-8", errors="replace")
