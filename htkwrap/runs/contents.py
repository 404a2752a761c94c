"""Runs the experiment, and writes everything that a run folder holds."""

import json
import platform
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from htkwrap.core.coding import Coding
from htkwrap.formats.results import write_csv, write_large_csv
from htkwrap.htk.files import FileWriter
from htkwrap.model.model import Model
from htkwrap.model.storage import FORMAT, is_storable
from htkwrap.recipes.loading import as_yaml
from htkwrap.recipes.outcome import ANALYSES, HmmSetup, Outcome, add_analyses
from htkwrap.recipes.sequence.experiment import run_sequences
from htkwrap.recipes.sequence.plan import SequencePlan
from htkwrap.recipes.utterance.experiment import run_utterances
from htkwrap.report.blocks import ReportContext
from htkwrap.report.page import write_report
from htkwrap.runs.study import Study
from htkwrap.runtime.cache import digest_code, get_versions
from htkwrap.runtime.context import using

TABLES = (
    "predictions",
    "scores",
    "segments",
    "fitted",
    "importance",
    "choices",
    "raters",
    "sweep",
    "excluded",
)


def write_run(study: Study, folder: Path) -> None:
    """Run a study and its sweep, and write the tables, model, HTK's files and report into `folder`."""
    plan, recipe, journal = study.plan, study.plan.recipe, folder / "htk" / "steps"
    outcome, models = run_experiment(study, journal)
    for values, variant in study.variants:
        study.runtime.progress.say("Sweep: " + ", ".join(f"{key} = {value}" for key, value in values.items()))
        outcome.add_rows(
            "sweep", run_experiment(variant, journal, final=False)[0].get_table("results"), **values
        )
    outcome.add_rows("excluded", pd.DataFrame(study.findings.excluded, columns=["id", "reason"]))

    for name in (*ANALYSES, *TABLES):
        if name in outcome.parts:
            (write_large_csv if name in ("scores", "segments") else write_csv)(
                folder / f"{name}.csv", outcome.get_table(name)
            )
    saved = getattr(plan, "saved", {})
    storable = {name: model for name, model in models.items() if is_storable(model.systems)}
    if storable:
        model = Model.join(storable)
        model.synthetic |= study.synthetic
        model.own_coding = study.own_coding
        model.save(folder / "model")
    if unsaved := {cell.system for cell in outcome.results} - storable.keys() - saved.keys():
        outcome.notes.append(
            f"No model is saved for {', '.join(sorted(unsaved))}: a model takes only audio, and holds "
            "no code."
        )
    for name, setup in outcome.setups.items():
        _write_htk_files(folder / "htk" / name, setup, study)
    (folder / "recipe.yaml").write_text(as_yaml(recipe), "utf-8")
    (folder / "provenance.json").write_text(json.dumps(_describe_provenance(study), indent=2) + "\n")
    write_report(
        folder, ReportContext(study.name, plan, outcome, study.findings, study.engine.name, study.synthetic)
    )


def run_experiment(
    study: Study, journal: Path | None = None, final: bool = True
) -> tuple[Outcome, Mapping[str, Model]]:
    """Run one study. Return its results and, with `final`, each system's model of the whole corpus."""
    outcome, plan = Outcome(), study.plan
    with using(**vars(replace(study.runtime, journal=journal))):
        if isinstance(plan, SequencePlan):
            models = run_sequences(plan, outcome, final)
        else:
            models = run_utterances(plan, outcome, final)
    add_analyses(outcome, plan.recipe)
    return outcome, models


def _write_htk_files(folder: Path, setup: HmmSetup, study: Study) -> None:
    rate = study.plan.corpus.rate
    if study.plan.recipe.replay and setup.replay:
        setup.replay(folder)
    elif len(setup.examples):
        coding = setup.coding.adjust_band_edges(rate) if isinstance(setup.coding, Coding) else None
        hop = setup.coding.grid(rate).hop_seconds
        FileWriter(folder, study.templates).write_all(
            coding,
            hop,
            setup.models,
            setup.examples,
            setup.network,
            setup.tau,
            study.plan.recipe.model.topology,
        )


def _describe_provenance(study: Study) -> dict[str, object]:
    plan = study.plan
    reference = getattr(plan, "reference", None)
    datasets = {"corpus": plan.corpus} | (
        {"reference": reference.speech} if reference and reference.speech else {}
    )
    return {
        "format": FORMAT,
        "experiment": plan.recipe.experiment or "utterances",
        "engine": study.engine.name,
        "synthetic": study.synthetic,
        "seed": plan.recipe.seed,
        "versions": {"python": platform.python_version()} | get_versions(),
        "code_digest": digest_code(),
        "encoders": {
            name: {"model": encoder.model, "revision": encoder.commit, "sha256": encoder.weights_sha256}
            for name, encoder in study.encoders.items()
        },
        "data": {
            name: {
                "utterances": len(dataset),
                "audio_digest": dataset.speech.key,
                "digest": dataset.key,
            }
            for name, dataset in datasets.items()
        },
    }
