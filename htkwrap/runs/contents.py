"""Runs the experiment, and writes everything that a run folder holds."""

import json
import platform
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from htkwrap.formats.results import write_csv, write_large_csv
from htkwrap.hmm.replay import write_steps
from htkwrap.model.model import Model
from htkwrap.model.storage import FORMAT, is_storable
from htkwrap.recipes.loading import as_yaml
from htkwrap.recipes.outcome import ANALYSES, Outcome, add_analyses
from htkwrap.recipes.sequence.experiment import run_sequences
from htkwrap.recipes.sequence.plan import SequencePlan
from htkwrap.recipes.utterance.experiment import run_utterances
from htkwrap.recipes.variants import TestedVariant, compare_variants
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
    "variants",
    "sweep",
    "excluded",
)
LOG_HEADER = b"# What HTK's programs printed, also in the folds. To run a step again, see the folder htk.\n\n"


def write_run(study: Study, folder: Path) -> None:
    """Run a study and its variants, and write the tables, model, HTK's files and report into `folder`."""
    plan, recipe, journal = study.plan, study.plan.recipe, folder / "journal"
    outcome, models = run_experiment(study, journal)
    _add_variants(outcome, study, journal)
    outcome.add_rows("excluded", pd.DataFrame(study.findings.excluded, columns=["id", "reason"]))

    for name in (*ANALYSES, *TABLES):
        if name in outcome.parts:
            (write_large_csv if name in ("scores", "segments") else write_csv)(
                folder / f"{name}.csv", outcome.get_table(name)
            )
    _save_model(folder / "model", models, study, outcome)
    for name, history in outcome.histories.items():
        write_steps(folder / "htk" / name, history, plan.corpus.rate, with_inputs=recipe.replay)
    _join_logs(journal, folder / "htk.log")
    (folder / "recipe.yaml").write_text(as_yaml(recipe), "utf-8")
    (folder / "provenance.json").write_text(json.dumps(_describe_provenance(study), indent=2) + "\n")
    variants = [variant for variant, _ in study.variants]
    write_report(
        folder,
        ReportContext(
            study.name,
            plan,
            outcome,
            study.findings,
            study.engine.name,
            study.synthetic,
            variants,
            study.htk_files,
        ),
    )


def _add_variants(outcome: Outcome, study: Study, journal: Path) -> None:
    """Run each variant, and add the table that compares them with the recipe."""
    tested = []
    for variant, changed in study.variants:
        study.runtime.progress.say(f"Variant: {variant.name}")
        theirs, _ = run_experiment(changed, journal, final=False)
        tested.append(TestedVariant(variant, changed.plan, theirs.results))
        if variant.is_swept:
            outcome.add_rows("sweep", theirs.get_table("results"), **variant.changes)
    if tested:
        outcome.add_rows("variants", compare_variants(study.plan, outcome.results, tested))


def _save_model(folder: Path, models: Mapping[str, Model], study: Study, outcome: Outcome) -> None:
    """Save the systems that can be saved as one model, and note which cannot."""
    storable = {name: model for name, model in models.items() if is_storable(model.systems)}
    if storable:
        model = Model.join(storable)
        model.synthetic |= study.synthetic
        model.own_coding = study.own_coding
        model.save(folder)
    saved = getattr(study.plan, "saved", {})
    if unsaved := {cell.system for cell in outcome.results} - storable.keys() - saved.keys():
        outcome.notes.append(
            f"No model is saved for {', '.join(sorted(unsaved))}: a model takes only audio, and holds "
            "no code."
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


def _join_logs(journal: Path, file: Path) -> None:
    """Replace the logs of HTK's programs by one file, in which they stand in the order of their running."""
    if logs := sorted(journal.glob("*.log"), key=lambda log: log.stat().st_mtime_ns):
        file.write_bytes(LOG_HEADER + b"\n".join(log.read_bytes() for log in logs))
        shutil.rmtree(journal)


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
