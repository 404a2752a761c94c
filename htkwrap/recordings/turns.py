"""Splits recordings into their speakers' turns."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from htkwrap import audio
from htkwrap.audio import Clip
from htkwrap.audio.loudness import Loudness
from htkwrap.audio.survey import is_plainly_longer
from htkwrap.core.arrays import Floats
from htkwrap.core.errors import InputError
from htkwrap.data.stretches import LONGEST_STRETCH, PAUSE
from htkwrap.data.utterance import find_usual_spellings, normalise_speaker
from htkwrap.formats.tiers import Turn
from htkwrap.recordings.cues import TurnsWithNotes
from htkwrap.recordings.inputs import Input, examine_inputs
from htkwrap.recordings.segmentation import open_segmentation_model
from htkwrap.recordings.tiers import LONGEST_WORD
from htkwrap.recordings.turn_files import TurnFiles
from htkwrap.runtime.context import get_runtime

# In seconds:
LINGERING = 2.0  # by which the last subtitle may outlast its recording
TOUCHING = 0.05  # a shorter gap between two cues is only rounding, or one frame of video
SHORT_CUE = 1.0  # too little to be judged alone

LONGEST_DIARISED = 6 * 3600
TOO_LONG = f"longer than the {LONGEST_DIARISED // 3600} hours that --speakers takes. Cut it into parts"
MOST_PEOPLE = 8

BOTH_SIDES = 0.2  # of the louder side's energy in a turn: more than that is no crosstalk


def split_into_turns(
    recordings: Sequence[Input], source: Path | int, tiers: Sequence[str], rate: int
) -> list[Input]:
    """Replace each recording by its turns.

    `source` is the file or the folder that has them, or else the number of people whose turns to find.
    `tiers` is as for `TurnFiles`. A recording whose turns cannot be had gets the reason as its problem.
    """
    if any(recording.is_timed for recording in recordings):
        option = "--turns" if isinstance(source, Path) else "--speakers"
        raise InputError(f"The table has times, and {option} gives times too. Leave one of them out.")
    if isinstance(source, Path):
        paths = list(dict.fromkeys(recording.clip.path for recording in recordings))
        get_turns = partial(_read_turns, TurnFiles(source, paths, tiers))
    else:
        open_segmentation_model()  # if it is missing, that is no problem of one recording
        get_turns = partial(_find_turns, source)
        recordings = [_mark_if_too_long(recording) for recording in recordings]
    # A whole recording may be longer than the limit, which holds only for each turn.
    openings = examine_inputs([_take_first_second(recording, rate) for recording in recordings], rate)
    turns = []
    for recording, opening in zip(recordings, openings, strict=True):
        is_readable, sides = bool(opening.info.rate), opening.info.channels
        try:
            turns += (
                _split(recording, *get_turns(recording, sides), sides, rate) if is_readable else [recording]
            )
        except InputError as error:
            if len(recordings) == 1:
                raise
            turns.append(replace(recording, problem=str(error).rstrip(".")))
    return turns


def share_out_words(text: str, seconds: Floats) -> list[str]:
    """Divide a turn's words among its stretches by their lengths. That is a guess, good to a few words."""
    blank = " " if " " in text or text.isascii() else ""  # Chinese and Japanese have none
    words = text.split() if blank else list(text)
    sizes = np.array([len(word) + len(blank) for word in words])
    middles = (sizes.cumsum() - sizes / 2) / max(sizes.sum(), 1)
    stretch_ends = seconds.cumsum() / max(seconds.sum(), 1e-9)
    shares: list[list[str]] = [[] for _ in seconds]
    for word, stretch in zip(words, np.searchsorted(stretch_ends, middles).tolist(), strict=True):
        shares[stretch].append(word)
    return [blank.join(share) for share in shares]


def _mark_if_too_long(recording: Input) -> Input:
    """Give a recording its problem, without decoding it, if its packets show that it is past the limit."""
    with suppress(InputError):  # reading it will name the cause
        if is_plainly_longer(recording.clip, LONGEST_DIARISED):
            return replace(recording, problem=TOO_LONG)
    return recording


def _take_first_second(recording: Input, rate: int) -> Input:
    """Cut a recording to its first second. It is decoded at `rate` Hz here, and then never again."""
    if recording.problem:
        return recording
    try:
        seconds = audio.count_samples([recording.clip._replace(channel=None)], rate) / rate
    except InputError:
        return recording
    return replace(recording, clip=recording.clip._replace(end=min(1.0, seconds)))


def _read_turns(files: TurnFiles, recording: Input, sides: Sequence[int]) -> tuple[Path, TurnsWithNotes]:
    """Read a recording's turns, and return them with their file. `sides` are the channels of a call."""
    file, (turns, notes) = files.read(recording.clip.path)
    if file.suffix.lower() == ".rttm" and not sides:  # its channels are microphones that were mixed
        turns = [turn._replace(channel=None) for turn in turns]
    return file, TurnsWithNotes(turns, notes)


def _find_turns(people: int, recording: Input, sides: Sequence[int]) -> tuple[Path, TurnsWithNotes]:
    """Find the turns of so many `people` in the recording itself."""
    from htkwrap.recordings.diarisation import find_turns, find_turns_on_sides  # these import scikit-learn

    if audio.measure_duration(recording.clip.path) > LONGEST_DIARISED:
        raise InputError(f"{recording.clip.path}: {TOO_LONG}.")
    if len(sides) == people:
        turns = find_turns_on_sides([recording.clip._replace(channel=side) for side in sides])
    else:
        turns = find_turns(recording.clip, people)
    found = len({turn.speaker for turn in turns})
    notes = [f"Only {found} of the {people} people were found."] if found < people else []
    return recording.clip.path, TurnsWithNotes(turns, notes)


def _split(
    recording: Input, file: Path, reading: TurnsWithNotes, sides: Sequence[int], rate: int
) -> list[Input]:
    """Make an input of each of a recording's turns, which are from `file`. Without any it stays whole."""
    path, (turns, notes) = recording.clip.path, reading
    if not turns:
        return [recording]
    turns = _fit_to_audio(_put_in_order(turns), audio.measure_duration(path), file)
    if recording.clip.channel is not None:
        turns = [
            turn._replace(channel=recording.clip.channel) if turn.channel is None else turn for turn in turns
        ]
    if sides:
        turns = _assign_sides(turns, {side: Loudness(Clip(path, channel=side), rate) for side in sides})
    turns = _join_touching(turns)

    names = ", ".join(sorted({turn.speaker for turn in turns} - {""})) or "speakers without names"
    count = "1 turn" if len(turns) == 1 else f"{len(turns)} turns"
    get_runtime().progress.say(" ".join([f"{file.name}: {count}, of {names}.", *notes]))
    return [
        Input.from_turn(path, turn._replace(fields={**recording.fields, **turn.fields}), file.name)
        for turn in turns
    ]


def _put_in_order(turns: Sequence[Turn]) -> list[Turn]:
    """Sort the turns, with one spelling for each name, and times to the millisecond, as all formats have."""
    usual = find_usual_spellings(normalise_speaker(turn.speaker) for turn in turns)
    tidied = []
    for turn in turns:
        start, end = round(turn.start, 3), round(turn.end, 3)
        problem = turn.problem
        if not problem and not max(start, 0) < end:
            problem = f"it has no length: it runs from {start:g} to {end:g} s"
        speaker = usual[normalise_speaker(turn.speaker)]
        tidied.append(turn._replace(start=max(start, 0.0), end=end, speaker=speaker, problem=problem))
    return sorted(tidied, key=lambda turn: (turn.start, turn.end, turn.speaker))


def _fit_to_audio(turns: Sequence[Turn], seconds: float, file: Path) -> list[Turn]:
    """Clip a turn that lingers after the audio, and refuse a file whose turns mostly lie beyond it."""
    is_late = [turn.start >= seconds or turn.end >= seconds + LINGERING for turn in turns]
    if sum(is_late) > len(turns) / 2:
        last = max(turn.end for turn in turns)
        cause = "It may be the file of another recording."
        if last / 1000 < seconds + LINGERING and all(float(turn.end).is_integer() for turn in turns):
            cause = "If its times are milliseconds, say so in the table's headings, as start_ms and end_ms."
        raise InputError(
            f"{file}: its turns run to {last:g} s, past the end of the audio, {seconds:.1f} s. {cause}"
        )
    fitted = []
    for turn, late in zip(turns, is_late, strict=True):
        if late and not turn.problem:
            problem = f"{turn.start:g} to {turn.end:g} s goes past the end of the audio, {seconds:.2f} s"
            fitted.append(turn._replace(problem=problem))
        else:
            fitted.append(turn if turn.problem else turn._replace(end=min(turn.end, seconds)))
    return fitted


def _assign_sides(turns: Sequence[Turn], sides: dict[int, Loudness]) -> list[Turn]:
    """Put each person of a call on the side where they come nearest to that side's own speaking level.

    Several people may share a side. Where names do not tell the sides apart, each turn is judged alone.
    """
    channels = np.array(list(sides))
    energies = np.zeros((len(turns), len(sides)))
    by_speaker: dict[str, Floats] = defaultdict(lambda: np.zeros(len(sides)))
    for turn, energy in zip(turns, energies, strict=True):
        if not turn.problem:
            energy[:] = [side.measure_relative_energy(turn.start, turn.end) for side in sides.values()]
            by_speaker[turn.speaker] += energy
    assigned = []
    for turn, energy in zip(turns, energies, strict=True):
        usual = int(channels[by_speaker[turn.speaker].argmax()])
        if turn.channel is not None or turn.problem:
            assigned.append(turn)
        elif turn.speaker and len(by_speaker) > 1 and not sides[usual].is_silent(turn.start, turn.end):
            assigned.append(turn._replace(channel=usual))
        else:  # a cue may hold the words of both sides
            speaking = channels[energy > BOTH_SIDES * energy.max()].tolist() or [usual]
            assigned += [turn._replace(channel=channel) for channel in speaking]
    return assigned


def _join_touching(turns: Sequence[Turn]) -> list[Turn]:
    """Join one person's cues that touch or overlap. Cues of single words are joined up to a pause."""
    widest_gap = PAUSE if _are_single_words(turns) else TOUCHING
    joined: list[Turn] = []
    latest: dict[tuple[str, int | None], int] = {}  # for each voice, the place of its last turn in `joined`
    for turn in turns:
        voice = turn.speaker, turn.channel
        if voice in latest and not turn.problem:
            before = joined[latest[voice]]
            if _continues(before, turn, widest_gap):
                text = (
                    before.text
                    if turn.text == before.text and turn.start < before.end
                    else f"{before.text} {turn.text}"
                )
                joined[latest[voice]] = before._replace(end=max(before.end, turn.end), text=text.strip())
                continue
            if turn.end <= before.end:
                turn = turn._replace(problem="it lies within another turn of the same speaker")
            else:
                turn = turn._replace(start=max(turn.start, before.end))
        if not turn.problem:
            latest[voice] = len(joined)
        joined.append(turn)
    return joined


def _continues(before: Turn, turn: Turn, widest_gap: float) -> bool:
    """Tell whether to join two cues. Long ones stay apart: their edge is a better cut than any of ours."""
    if turn.start > before.end + widest_gap or turn.fields != before.fields or turn.has_emotion:
        return False
    shorter = min(before.end - before.start, turn.end - max(turn.start, before.end))
    # Cues without names that merely touch may be two people.
    return shorter < SHORT_CUE or (bool(turn.speaker) and turn.end - before.start <= LONGEST_STRETCH)


def _are_single_words(turns: Sequence[Turn]) -> bool:
    sound = [turn for turn in turns if not turn.problem]
    seconds = sum(turn.end - turn.start for turn in sound)
    return all(turn.text and " " not in turn.text for turn in sound) and seconds < LONGEST_WORD * len(sound)
