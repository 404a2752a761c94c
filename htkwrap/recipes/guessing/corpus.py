"""A corpus's format, from what lies at its path."""

from collections import Counter
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from htkwrap.core.errors import Findings, InputError
from htkwrap.data.files import File, common_folder, list_files, relative_path
from htkwrap.data.readers import import_reader, timelines
from htkwrap.data.sources import Corpus, Format
from htkwrap.data.tables.columns import emotion_share
from htkwrap.data.tables.paths import audio_around, stem_of
from htkwrap.formats.elan import linked_media, read_elan
from htkwrap.formats.rows import PARQUET
from htkwrap.formats.table import SUFFIXES
from htkwrap.formats.textgrid import read_textgrid
from htkwrap.formats.tiers import TierName
from htkwrap.recipes.guessing.names import Proposal, guess_pattern
from htkwrap.recipes.guessing.tables import from_table

KNOWN: tuple[Format, ...] = ("iemocap", "ema", "smartkom", "emodb", "ravdess")
TIMELINES = (".textgrid", ".eaf", ".rttm", ".lab")
MOST_TABLES = 12


def propose(path: Path, for_sequences: bool = False) -> Proposal:
    if not path.exists():
        return Proposal("csv", path, doubts=[f"There is no {path} yet, so nothing could be told of it."])
    if not path.is_dir() and path.suffix.lower() in timelines.SUFFIXES:
        return _of_timelines(path)
    if not path.is_dir():
        return Proposal("kaldi", path.parent) if path.name == "wav.scp" else _with_timeline(from_table(path))
    files = list_files(path)
    if folders := [file.path.parent for file in files if file.relative.rpartition("/")[2] == "wav.scp"]:
        return _first_of([Proposal("kaldi", folder) for folder in folders])
    recordings = [file for file in files if file.is_audio]
    # Files that someone has sorted by emotion have the labels of their folders.
    is_sorted = emotion_share([file.folder for file in recordings if "/" in file.relative]) >= 0.4
    # An export of ours, which may lie beside the table of the same predictions.
    if is_export(path):
        return _of_timelines(path)
    tables = _tables(files)
    if not is_sorted and (known := _known_format(path, len(recordings))):
        doubts = [
            f"The labels are {known}'s own, and not those of {table.path}. "
            "To use that, name it with --corpus."
            for table in tables[:1]
        ]
        return Proposal(known, path, doubts=doubts)
    if tables:
        return _first_of(tables)
    if not recordings and timelines.label_files(path):
        return _of_timelines(path)
    if not recordings:
        raise InputError(f"{path}: no audio files, and no table that names any.")
    proposal = Proposal("pattern", path, {"pattern": "*"})
    guess_pattern(proposal, [file.relative for file in recordings], find_emotion=True, find_speaker=True)
    timeline = _with_timeline(proposal).keys.get("timeline", {}).get("files", "")
    if not for_sequences and timeline.lower().endswith(timelines.SUFFIXES):
        proposal.format = "timelines"
        del proposal.keys["timeline"]
    return proposal


def is_export(path: Path) -> bool:
    """Whether it holds timelines whose tiers are named as `predict` names them."""
    files = [each for each in timelines.label_files(path) if each.suffix.lower() in timelines.SUFFIXES]
    with suppress(InputError):
        for file in files[:MOST_TABLES]:
            tiers = read_elan(file) if file.suffix.lower() == ".eaf" else read_textgrid(file)
            names = [TierName.parse(tier.name) for tier in tiers]
            is_ours = any(
                name.task in ("five", "all", "arousal") or name.speaker or name.channel is not None
                for name in names
            )
            if is_ours and any(
                emotion_share([each.label for each in tier.intervals or [] if each.label]) >= 0.4
                for tier in tiers
            ):
                return True
    return False


def _of_timelines(path: Path) -> Proposal:
    proposal = Proposal("timelines", path, has_emotions=True)
    home, names = proposal.folder.resolve(), {file.stem for file in timelines.label_files(path)}
    links = [
        each.parent.resolve()
        for file in timelines.label_files(path)
        if file.suffix.lower() == ".eaf"
        for each in linked_media(file)
        if each.is_file()
    ]
    stems = set(map(stem_of, names))
    for files in chain(audio_around(home), islice(audio_around(Path.cwd()), 1)):
        hits = links or [file.parent for file in files if stem_of(file.name) in stems]
        if hits and (folder := common_folder(hits)):
            if not folder.is_relative_to(home):
                proposal.keys["audio_folder"] = relative_path(folder, home)
            break
    return proposal


def _known_format(path: Path, recordings: int) -> Format | None:
    for format in KNOWN:
        findings = Findings()
        with suppress(InputError):
            found = list(import_reader(format).read(Corpus(format=format, path=str(path)), path, findings))
            if found and sum("not named like" in reason for _, reason in findings.excluded) < recordings / 2:
                return format
    return None


def _tables(files: list[File]) -> list[Proposal]:
    """Those that name audio which is there, and give emotions; the largest first."""
    tables = [file.path for file in files if file.suffix in SUFFIXES and file.relative.count("/") < 3]
    tables = [table for table in tables if not table.name.startswith("~")]
    tables.sort(key=lambda table: -table.stat().st_size)
    shards = [table for table in tables if table.suffix.lower() in PARQUET]
    proposals: list[Proposal] = []
    folders = [folder for folder, count in Counter(shard.parent for shard in shards).items() if count > 1]
    for table in [*folders, *tables][:MOST_TABLES]:
        if table in shards and any(proposal.path == table.parent for proposal in proposals):
            continue
        with suppress(InputError):
            proposal = _with_timeline(from_table(table))
            if proposal.has_audio and proposal.has_emotions:
                proposals.append(proposal)
    return proposals


def _first_of(proposals: list[Proposal]) -> Proposal:
    first, *others = proposals
    if others:
        names = ", ".join(str(other.path) for other in others[:5])
        first.doubts.append(f"Only {first.path} is used, and not {names}. Name another with --corpus.")
    return first


def _with_timeline(proposal: Proposal) -> Proposal:
    """Where nothing else gives emotions, label files beside the audio may."""
    if "{emotion}" in proposal.keys.get("pattern", ""):
        proposal.has_emotions = True
    if not proposal.has_emotions and proposal.has_audio:
        files = list_files(proposal.folder / proposal.keys.get("audio_folder", ""))
        stems = {file.location.rpartition(".")[0] for file in files if file.is_audio}
        beside = Counter(
            file.path.suffix
            for file in files
            if file.suffix in TIMELINES and file.location.rpartition(".")[0] in stems
        )
        for suffix, count in beside.most_common(1):
            if count > len(stems) / 2:
                proposal.keys["timeline"], proposal.has_emotions = {"files": "{stem}" + suffix}, True
                proposal.doubts.append(f"The {suffix} files beside the audio are taken for emotions in time.")
    return proposal
