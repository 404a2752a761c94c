"""Writes a user's first recipe, for `htkwrap new`."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from htkwrap.core.errors import Findings, InputError
from htkwrap.core.shipped import MODELS
from htkwrap.data.files import make_relative
from htkwrap.data.readers.csv import LIKELY, is_table
from htkwrap.data.reading import read_source
from htkwrap.data.sources import Corpus
from htkwrap.data.utterance import Utterance
from htkwrap.formats.table import read_sheet
from htkwrap.recipes.guessing.corpus import Candidate, Proposal, is_export, propose_corpus
from htkwrap.recipes.loading import Recipe, list_shipped_recipes, load_recipe, make_json_schema
from htkwrap.recipes.utterance.settings import UtteranceRecipe

SCHEMA_FILE = "htkwrap.schema.json"
RANDOM_REPEATS = 10
USUAL, READY = "best_emodb", "models/general"
MOST_FOLDS = 10
_SCHEMA = f"# yaml-language-server: $schema={SCHEMA_FILE}\n"
_EXTENDING = "# Keys given here replace those of the recipe extended; null removes one.\n"
_ADAPTING = (
    "# The run compares the model as it is with one that is adapted to your labels, and saves the latter.\n"
)
_AT_RANDOM = (
    "Without two known speakers, items are split at random. The same voices are then trained on and "
    "tested, so the score is higher than a new speaker would get."
)
_NO_CORPUS = """\
# Your recordings: a table with the columns path, emotion and speaker, its paths starting from its folder.
#corpus:
#  format: csv
#  path: labels.csv
#  columns: {path: file name, speaker: actor}  # if your headings differ
"""
_CORPUS_HINTS = """\
#  merge: {anger: [angry, mad]}  # to rename or join labels
#  exclude: [broken.wav]         # to leave files out
"""
_CHOOSE = """\
  # To choose: keep the one line in which {speaker} is the person who speaks, or write your own.
  # With a sentence or a take in its place, the score for new speakers would be too high.
  pattern:
"""
_NEUTRAL_HINTS = """\
# What to tell apart: all, a list of emotions, or classes of them.
#tasks:
#  binary: {neutral: [neutral], emotional: [rest]}
"""
_SEQUENCE_HINTS = """\
# Rows with start and end, in seconds, are the emotions within a recording.
#valence: {anger: -1, neutral: 0, joy: 1}
"""


@dataclass
class Starter:
    """A recipe that was written, and what its corpus turned out to hold."""

    path: Path
    corpus: str = ""  # the lines that were proposed
    utterances: list[Utterance] = field(default_factory=list)
    excluded: list[tuple[str, str]] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    is_undecided: bool = False  # whether the recipe lists patterns to choose from


def start_recipe(
    name: str,
    parent: str | None,
    corpus: Path | None,
    choose: Callable[[list[Candidate]], Candidate | None] = lambda _: None,
) -> Starter:
    """Write a short recipe that extends `parent`, with proposed keys for the `corpus` if one is given.

    `parent` is a recipe, or a model to adapt. For checked predictions it is by default their model.
    `choose` asks the user which part of the names is the speaker. Without an answer, the recipe lists the
    candidates.
    """
    path = Path(name if name.endswith((".yaml", ".yml")) else f"{name}.yaml")
    if path.exists():
        raise InputError(f"{path} exists, so it is left alone. Choose another name.")
    checked_models = _list_checked_models(corpus) if corpus else None
    is_corrected = checked_models is not None or bool(corpus and corpus.exists() and is_export(corpus))
    parent = parent or (_find_model_to_adapt(checked_models or []) if is_corrected else USUAL)
    adapting = (
        _make_adapting_keys(parent, path)
        if parent == READY or (parent not in list_shipped_recipes() and Path(parent).is_dir())
        else None
    )
    recipe, starter = load_recipe(USUAL if adapting else parent).recipe, Starter(path)
    extends = parent if parent in list_shipped_recipes() else _spell_path(Path(parent), path)
    parts = [
        _SCHEMA + _ADAPTING + _format_keys(adapting)
        if adapting
        else _SCHEMA + _EXTENDING + _format_keys({"extends": extends})
    ]
    if corpus:
        proposal = (
            propose_corpus(corpus, not isinstance(recipe, UtteranceRecipe))
            if checked_models is None
            else Proposal("csv", corpus)
        )
        if proposal.candidates and (chosen := choose(proposal.candidates)):
            proposal.keys["pattern"], proposal.candidates = chosen.pattern, []
        starter.is_undecided = bool(proposal.candidates)
        _try_out(proposal, starter)
        keys = {"format": proposal.format, "path": _spell_path(proposal.path, path)} | proposal.keys
        starter.corpus = _format_corpus(keys, proposal.candidates).rstrip()
        inherited = (
            recipe.corpus.model_fields_set - keys.keys()
            if isinstance(recipe.corpus, Corpus) and not adapting
            else ()
        )
        changes = _format_keys(
            {"protocols": _choose_protocols(starter)} if adapting else _list_other_changes(recipe, starter)
        )
        notes = "".join(f"# To check: {' '.join(doubt.split())}\n" for doubt in proposal.doubts)
        parts += [
            notes
            + _format_corpus(keys | dict.fromkeys(sorted(inherited)), proposal.candidates)
            + _CORPUS_HINTS,
            changes,
        ]
    else:
        parts += [
            _NO_CORPUS + _CORPUS_HINTS,
            _format_keys({"protocols": _choose_protocols(starter)} if adapting else {}),
        ]
    parts.append(
        "" if adapting else _NEUTRAL_HINTS if isinstance(recipe, UtteranceRecipe) else _SEQUENCE_HINTS
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(filter(None, parts)), "utf-8")
    (path.parent / SCHEMA_FILE).write_text(make_json_schema(), "utf-8")
    return starter


def _list_checked_models(table: Path) -> list[str] | None:
    """List the models that a file of checks names. Return None for any other corpus."""
    with suppress(InputError):  # proposing the corpus will say what is amiss
        sheet = read_sheet(table, LIKELY, Findings()) if is_table(table) else None
        if sheet and {"emotion", "drawn"} <= set(sheet.names):
            return sorted({row.cells.get("model", "") for row in sheet.rows} - {""})
    return None


def _find_model_to_adapt(named: list[str]) -> str:
    """Find the model that made the checked predictions: the one that they name, or else the ready one."""
    if len(named) == 1 and os.path.isdir(named[0]):  # noqa: PTH112 (Path's raises on a name too long)
        return named[0]
    is_of_ready = all(Path(name).name == Path(READY).name for name in named)
    if is_of_ready and ((MODELS / Path(READY).name).is_dir() or Path(READY).is_dir()):
        return READY
    where = f": {', '.join(named)}" if named else ""
    raise InputError(
        f"These labels are for adapting a model, and it cannot be found{where}. Name its folder with --from; "
        f"{READY} is in htkwrap's repository. To train from nothing, use --from {USUAL}."
    )


def _make_adapting_keys(model: str, recipe: Path) -> dict[str, Any]:
    saved = model if model == READY else _spell_path(Path(model), recipe)
    systems = {"adapted": {"saved": saved, "adapt": True}, "ready": {"saved": saved}}
    return {"systems": systems, "tasks": {"emotion": "all"}}


def _choose_protocols(starter: Starter) -> dict[str, Any]:
    """Choose the strictest split that the corpus allows."""
    speakers = {utterance.speaker for utterance in starter.utterances} - {""}
    recordings = {utterance.fields.get("recording") for utterance in starter.utterances}
    if any(utterance.speaker_is_local for utterance in starter.utterances):
        starter.doubts.append(
            "A diariser's or a role's name holds within one recording, and one person may have several such "
            "names. Give people their own names, or the score may be too high for new speakers."
        )
    if len(speakers) > 1 or not starter.utterances:
        return {
            "speaker_out": {"split": "speaker"}
            | ({"folds": MOST_FOLDS} if len(speakers) > MOST_FOLDS else {})
        }
    if len(recordings) > 1:
        starter.doubts.append(
            "Without two known speakers, each recording is tested in turn. A voice may be on both sides."
        )
        return {"recording_out": {"split": "group", "by": "recording", "folds": MOST_FOLDS}}
    starter.doubts.append(_AT_RANDOM)
    return {"random": {"split": "random", "repeats": RANDOM_REPEATS}}


def _try_out(proposal: Proposal, starter: Starter) -> None:
    """Read the labels as a run will, and note what they hold and what is amiss."""
    starter.doubts, findings = list(proposal.doubts), Findings()
    if proposal.candidates or not proposal.path.exists():
        return
    try:
        corpus = Corpus.model_validate(
            {"format": proposal.format, "path": str(proposal.path)} | proposal.keys
        )
        starter.utterances, starter.excluded = read_source(corpus, findings), findings.excluded
        starter.doubts += dict.fromkeys(findings.notices)
        findings.stop_on_faults()
    except (InputError, ValidationError) as error:
        starter.doubts.append(str(error))


def _list_other_changes(recipe: Recipe, starter: Starter) -> dict[str, Any]:
    """List the keys that undo what the extended recipe says of its own corpora.

    They also set the splits that the new corpus allows.
    """
    changes: dict[str, Any] = {
        key: None for key in ("published", "test_corpus", "threshold") if getattr(recipe, key, None)
    }
    speakers = {utterance.speaker for utterance in starter.utterances}
    several = len(speakers - {""}) > 1 or not starter.utterances
    unfit = [
        name
        for name, protocol in recipe.protocols.items()
        if protocol.split not in ("random", "speaker")
        or isinstance(protocol.folds, list)
        or (protocol.split == "speaker" and not several)
        or ((protocol.normalise or protocol.enrol) and "" in speakers)
    ]
    protocols: dict[str, Any] = dict.fromkeys(unfit)
    if len(unfit) == len(recipe.protocols):
        protocols |= {name: {"folds": None} | keys for name, keys in _choose_protocols(starter).items()}
    elif not several:
        starter.doubts.append(_AT_RANDOM)
    return changes | ({"protocols": protocols} if protocols else {})


def _spell_path(path: Path, recipe: Path) -> str:
    """Spell a path from the recipe's folder.

    With `./`, a name cannot be taken for a corpus in the data folder.
    """
    text = make_relative(path.resolve(), recipe.parent.resolve())
    if path.is_absolute() and text.startswith(".."):
        return path.as_posix()
    is_bare = text.partition("/")[0] not in (".", "..") and not Path(text).is_absolute()
    return f"./{text}" if path.is_dir() and is_bare else text


def _format_corpus(keys: dict[str, Any], candidates: list[Candidate]) -> str:
    if not candidates:
        return _format_keys({"corpus": keys})
    options = [f"  - {json.dumps(candidate.pattern)}  # {candidate.summary}\n" for candidate in candidates]
    return "".join(
        [_format_keys({"corpus": {key: keys[key] for key in keys if key != "pattern"}}), _CHOOSE, *options]
    )


def _format_keys(keys: dict[str, Any]) -> str:
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, width=1000) if keys else ""
