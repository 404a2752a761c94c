"""Runs the experiment, and writes everything that a run folder holds."""

import json
import platform
from pathlib import Path

import pandas as pd

from htkwrap.coding import Coding
from htkwrap.experiments.neutral import experiment as neutral
from htkwrap.experiments.neutral.plan import NeutralPlan
from htkwrap.experiments.outcome import Outcome
from htkwrap.experiments.sequence import experiment as sequence
from htkwrap.formats.results import write_csv
from htkwrap.htk.files import Files
from htkwrap.recipe.loading import as_yaml
from htkwrap.report.blocks import Context
from htkwrap.report.page import write_report
from htkwrap.runs.model import FORMAT, SavedModel, System, save_model
from htkwrap.runs.study import Study
from htkwrap.runtime.context import using
from htkwrap.runtime.digests import code_digest, digest, versions

TABLES = (
    "results",
    "speakers",
    "predictions",
    "scores",
    "segments",
    "fitted",
    "importance",
    "choices",
    "sweep",
    "excluded",
)


def write_run(study: Study, folder: Path) -> None:
    plan, progress, journal = study.plan, study.runtime.progress, folder / "htk" / "steps"
    outcome, systems = conduct(study, journal)
    for values, variant in study.variants:
        progress.say("Sweep: " + ", ".join(f"{key} = {value}" for key, value in values.items()))
        outcome.add("sweep", conduct(variant, journal)[0].table("results"), **values)
    outcome.add("excluded", pd.DataFrame(study.findings.excluded, columns=["id", "reason"]))

    for name in TABLES:
        if name in outcome.parts:
            write_csv(folder / f"{name}.csv", outcome.table(name))
    if systems:
        save_model(folder / "model", SavedModel(plan.corpus.rate, study.synthetic, study.own_coding, systems))
    for name, setup in outcome.setups.items():
        Files(folder / "htk" / name, study.templates).everything(
            setup.coding if isinstance(setup.coding, Coding) else None,
            setup.coding.grid(plan.corpus.rate).hop_seconds,
            setup.models,
            setup.examples,
            setup.network,
            setup.tau,
        )
    (folder / "recipe.yaml").write_text(as_yaml(plan.recipe), "utf-8")
    (folder / "provenance.json").write_text(json.dumps(_provenance(study), indent=2) + "\n")
    context = Context(study.name, plan, outcome, study.findings, study.engine.name, study.synthetic)
    write_report(folder, context)


def conduct(study: Study, journal: Path | None = None) -> tuple[Outcome, dict[str, System]]:
    plan = study.plan
    outcome = Outcome()
    with using(**vars(study.runtime) | {"journal": journal}):
        systems = neutral.run(plan, outcome) if isinstance(plan, NeutralPlan) else sequence.run(plan, outcome)
    for cell, tally in outcome.tallies.items():
        scores = pd.DataFrame(
            [(metric, *score) for metric, score in tally.scores(plan.recipe.seed).items()],
            columns=["metric", "value", "low", "high"],
        )
        outcome.add("results", scores.round(2), **cell._asdict())
        outcome.add(
            "speakers",
            pd.DataFrame({"speaker": tally.speakers} | tally.by_speaker()).round(2),
            **cell._asdict(),
        )
    return outcome, dict(systems)


def _provenance(study: Study) -> dict[str, object]:
    plan = study.plan
    datasets = {"corpus": plan.corpus} | (
        {"reference": plan.reference} if isinstance(plan, NeutralPlan) else {}
    )
    return {
        "format": FORMAT,
        "experiment": plan.recipe.experiment,
        "engine": study.engine.name,
        "synthetic": study.synthetic,
        "seed": plan.recipe.seed,
        "versions": {"python": platform.python_version()} | versions(),
        "code_digest": code_digest(),
        "data": {
            name: {"utterances": len(each), "audio_digest": each.speech.key, "digest": digest(each.key)}
            for name, each in datasets.items()
        },
    }
