"""Reads the format `timelines`: TextGrid or ELAN files that `predict` wrote and a listener corrected."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings, InputError, suggest
from htkwrap.data.annotations import count_shared_folders
from htkwrap.data.columns import measure_emotion_share
from htkwrap.data.files import collect_faults, fold_stem, list_files
from htkwrap.data.readers.pattern import NamePattern
from htkwrap.data.sources import Source, normalise_emotion
from htkwrap.data.utterance import Utterance
from htkwrap.formats.elan import is_elan, list_linked_media, read_elan
from htkwrap.formats.files import UTF8
from htkwrap.formats.table import parse_number
from htkwrap.formats.textgrid import read_textgrid
from htkwrap.formats.tiers import UNCHECKED, Interval, Tier, TierName, Turn, is_unchecked, join_words_within

LAYOUT = "TextGrid or ELAN files named as their audio, with a tier of emotions for each speaker"
SUFFIXES = (".textgrid", ".eaf")
SHORTEST = 0.1  # seconds; less is left over from moving a boundary
NOT_EMOTIONS = ("text", "arousal", "valence")
MOSTLY = 0.5  # of a tier's labels


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    """Yield an utterance for each labelled interval of the tiers of emotions."""
    home = path if path.is_dir() else path.parent
    folder, recordings = home / (source.audio_folder or ""), defaultdict[str, list[Path]](list)
    for file in (file for file in list_files(folder) if file.is_audio):
        recordings[fold_stem(file.path.name)].append(file.path)
    owners: dict[Path, Path] = {}
    for labels in list_label_files(path):
        with collect_faults(findings):
            audio = _find_audio(labels, recordings[fold_stem(labels.stem)], folder)
            if (other := owners.setdefault(audio.resolve(), labels)) != labels:
                raise InputError(f"{labels}: {other} labels {audio.name} too. Move one of them away.")
            yield from _read_intervals(
                labels, audio, labels.relative_to(home).with_suffix("").as_posix(), source, findings
            )


def list_label_files(path: Path) -> list[Path]:
    """List the TextGrid and ELAN files in a folder, or the one file that `path` is."""
    return [file.path for file in list_files(path) if file.suffix in SUFFIXES] if path.is_dir() else [path]


def _find_audio(labels: Path, namesakes: Sequence[Path], folder: Path) -> Path:
    """Choose a label file's audio among its `namesakes`: the nearest, or else the one that ELAN links to."""
    linked = list_linked_media(labels) if is_elan(labels) else []
    # Beside `a.mp3`, the labels of `a.wav` are called `a.wav.TextGrid`.
    named = [
        namesake for namesake in namesakes if namesake.name.casefold() == labels.stem.casefold()
    ] or namesakes
    nearness = {
        file: (file.parent == labels.parent, count_shared_folders(labels.as_posix(), file)) for file in named
    }
    nearest = [file for file in named if nearness[file] == max(nearness.values())]
    if len(nearest) != 1 and (present := [file for file in linked if file.is_file()]):
        return present[0]
    if not nearest:
        raise InputError(
            f"{labels}: no audio of its name in {folder}. Say where it lies with `audio_folder`."
        )
    if nearest[1:]:
        raise InputError(f"{labels}: its audio could be {nearest[0]} or {nearest[1]}. Set `audio_folder`.")
    return nearest[0]


def read_tiers(labels: Path, audio_name: str = "", encoding: str = UTF8) -> list[Tier]:
    """Read the tiers of an ELAN file, which may be of several recordings, or of a TextGrid."""
    return read_elan(labels, audio_name) if is_elan(labels) else read_textgrid(labels, encoding)


def list_checked_turns(labels: Path, tiers: Sequence[Tier]) -> list[tuple[str, Turn]]:
    """List the intervals of one file's tiers that a listener has checked, each with its emotion."""
    turns = _read_turns(labels, tiers, None, Findings())
    return [
        (emotion, turn) for emotion, turn in turns if emotion != "no_speech" and not is_unchecked(emotion)
    ]


def _read_intervals(
    labels: Path, audio: Path, name: str, source: Source, findings: Findings
) -> Iterator[Utterance]:
    tiers = read_tiers(labels, audio.name, source.encoding)
    from_name = (NamePattern(source.pattern).match(audio.as_posix()) if source.pattern else None) or {}
    for emotion, turn in _read_turns(labels, tiers, source.columns.get("emotion"), findings):
        speaker = turn.speaker or from_name.get("speaker", "")
        side = "" if turn.channel is None else f"[{turn.channel + 1}]"
        item = f"{name}{side}@{turn.start:.10g}-{turn.end:.10g}" + (f"#{speaker}" if speaker else "")
        if emotion == "no_speech":
            findings.exclude(item, "it has no speech")
        elif is_unchecked(emotion):
            findings.exclude(item, f"nobody has checked it: its label still ends in {UNCHECKED}")
        elif turn.end - turn.start < SHORTEST:
            findings.exclude(item, f"it is shorter than {SHORTEST} s")
        else:
            clip = Clip(audio, max(0.0, turn.start), turn.end, turn.channel)
            origin = turn.locate_in(labels)
            yield Utterance(
                item, (clip,), speaker, origin, emotion, text=turn.text, fields={"recording": name}
            )


def _read_turns(
    labels: Path, tiers: Sequence[Tier], wanted: str | None, findings: Findings
) -> Iterator[tuple[str, Turn]]:
    """Yield each labelled interval of the tiers of emotions, with its emotion."""
    named = [(TierName.parse(tier.name), tier) for tier in tiers if tier.intervals is not None]
    task = _choose_task(named, wanted, labels)
    words = {tier_name[1:]: tier.intervals or [] for tier_name, tier in named if tier_name.task == "text"}
    for tier_name, tier in named:
        if tier_name.task == task:
            for interval in tier.intervals or []:
                if emotion := normalise_emotion(interval.label):
                    text = join_words_within(interval, words.get(tier_name[1:], []))
                    speaker = tier_name.speaker or tier.participant
                    yield (
                        emotion,
                        Turn(*interval[:2], speaker, text, interval.line, channel=tier_name.channel),
                    )
        elif not wanted and holds_emotions(tier):
            findings.add_notice(
                labels,
                f"the tier '{tier.name}' is not read, though it names emotions. If it is one more person's, "
                f"call it '{task} (NAME)'. To read it instead, write `columns: "
                f"{{emotion: {tier_name.task}}}`.",
            )


def holds_emotions(tier: Tier) -> bool:
    """Tell whether most of a tier's labels name emotions, checked or not."""
    labels = [interval.label.strip().removesuffix(UNCHECKED) for interval in tier.intervals or []]
    return measure_emotion_share([label for label in labels if label not in ("", "no_speech")]) > MOSTLY


def _choose_task(named: Sequence[tuple[TierName, Tier]], wanted: str | None, labels: Path) -> str:
    """Return the task whose tiers hold the emotions: the `wanted` one, or else the first that we wrote.

    A listener may put a tier of comments on top. Our tiers hold emotions, and are named after speakers.
    """
    of_classes = [
        (name, tier)
        for name, tier in named
        if name.task not in NOT_EMOTIONS and not _is_numeric(tier.intervals or [])
    ]
    tasks = [name.task for name, _ in of_classes]
    if wanted and (task := TierName.parse(wanted).task) not in tasks:
        raise InputError(f"{labels}: no tier of emotions is called '{wanted}'. {suggest(wanted, tasks)}")
    if not tasks:
        raise InputError(f"{labels}: it has no tier of emotions.")
    if wanted:
        return task
    name, _ = max(of_classes, key=lambda pair: _rank_tier(*pair))
    return name.task


def _rank_tier(name: TierName, tier: Tier) -> tuple[bool, ...]:
    has_voice = bool(name.speaker) or name.channel is not None
    return holds_emotions(tier), has_voice, "emotion" in name.task.lower()


def _is_numeric(intervals: Sequence[Interval]) -> bool:
    labels = [label for interval in intervals if (label := interval.label.strip()) not in ("", "no_speech")]
    try:
        return bool([parse_number(label) for label in labels]) and any("." in label for label in labels)
    except ValueError:
        return False
