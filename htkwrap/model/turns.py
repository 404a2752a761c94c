"""Recordings, parted into their speakers' turns; and where those overlap."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from htkwrap import audio
from htkwrap.arrays import Floats
from htkwrap.corpora.speaker_turns import TurnFiles
from htkwrap.errors import InputError, some_of
from htkwrap.model.inputs import Input, surveyed
from htkwrap.runtime.context import current

LINGERING = 2.0  # seconds by which the last subtitle may outlast its recording
LEAST_OVERLAP = 0.1  # seconds; less is only an inexact boundary


def in_turns(recordings: Sequence[Input], path: Path, rate: int) -> list[Input]:
    """A recording whose turns cannot be had gets that as its problem."""
    if any(each.is_timed for each in recordings):
        raise InputError("The table has times, and --turns gives times too. Leave one of them out.")
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    files, turns = TurnFiles(path, list(dict.fromkeys(each.clip.path for each in recordings))), []
    # A whole recording may be longer than the limit, which holds only for each turn.
    openings = surveyed(
        [replace(each, clip=each.clip._replace(end=_opening(each))) for each in recordings], rate
    )
    for whole, opening in zip(recordings, openings, strict=True):
        try:
            turns += _parted(whole, opening, files, rate) if opening.info.rate else [whole]
        except InputError as error:
            turns.append(replace(whole, problem=str(error).rstrip(".")))
    return turns


def _opening(recording: Input) -> float | None:
    try:
        return min(1.0, audio.duration(recording.clip.path))
    except InputError:
        return None


def _parted(whole: Input, opening: Input, files: TurnFiles, rate: int) -> list[Input]:
    file, found = files.of(whole.clip.path)
    seconds, turns = audio.duration(whole.clip.path), []
    for turn in found:
        end = min(turn.end, seconds) if turn.start < seconds and turn.end < seconds + LINGERING else turn.end
        channel = whole.clip.channel if turn.channel is None else turn.channel
        turn = turn._replace(end=end, channel=channel, fields={**whole.fields, **turn.fields})
        turns.append(Input.of(whole.clip.path, turn, file.name))
    names = sorted({each.speaker for each in turns} - {""})
    current().progress.say(
        f"{file.name}: {len(found)} turns, of {some_of(names) or 'speakers without names'}."
    )
    return _on_their_sides(turns, opening.info.channels, rate) if names else turns


def _on_their_sides(turns: list[Input], channels: Sequence[int], rate: int) -> list[Input]:
    """In a call, each speaker has the channel that is at its loudest in their turns."""
    open_turns = [each for each in turns if each.clip.channel is None]
    if not channels or not open_turns:
        return turns
    energy: dict[str, Floats] = defaultdict(lambda: np.zeros(len(channels)))
    for side, channel in enumerate(channels):
        for each in surveyed(
            [replace(each, clip=each.clip._replace(channel=channel)) for each in open_turns], rate
        ):
            energy[each.speaker][side] += each.info.rms**2 * each.info.seconds
    total = np.sum(list(energy.values()), axis=0).clip(min=1e-9)
    # A lone speaker has all of each channel's energy.
    sides = {
        name: channels[int((own / (total if len(energy) > 1 else 1)).argmax())]
        for name, own in energy.items()
    }
    return [
        replace(each, clip=each.clip._replace(channel=sides[each.speaker]))
        if each.clip.channel is None
        else each
        for each in turns
    ]


class Floor:
    """When the people in each recording speak."""

    def __init__(self, turns: Sequence[Input]) -> None:
        self._turns: dict[str, list[Input]] = defaultdict(list)
        self._others: dict[tuple[str, str, int | None], tuple[Floats, Floats]] = {}
        for each in turns:
            if not each.problem and (each.is_timed or each.has_speech):
                self._turns[each.file].append(each)

    def others_until(self, own: Input, times: Floats) -> Floats:
        """For how many seconds anyone else has spoken, from the beginning up to each of the `times`."""
        if (key := (own.file, own.speaker, own.channel)) not in self._others:
            spans = [
                span
                for each in self._turns[own.file]
                if (each.speaker, each.channel) != key[1:]
                for span in _spans(each)
            ]
            edges = np.array(sorted(spans), float).reshape(-1, 2)
            edges[:, 1] = np.maximum.accumulate(edges[:, 1])
            edges[1:, 0] = np.maximum(edges[1:, 0], edges[:-1, 1])
            lengths = np.c_[np.zeros(len(edges)), edges[:, 1] - edges[:, 0]]
            self._others[key] = np.r_[0, edges.ravel()], np.r_[0, lengths.ravel().cumsum()]
        return np.asarray(np.interp(times, *self._others[key]))

    def is_overlapped(self, own: Input, start: float, end: float) -> bool:
        return bool(np.diff(self.others_until(own, np.array([start, end])))[0] > LEAST_OVERLAP)


def _spans(each: Input) -> Iterator[tuple[float, float]]:
    """A turn, or else the speech that was found on a side of a call."""
    if each.is_timed:
        yield each.times["start"], each.times["end"]
    else:
        yield from map(tuple, each.speech.tolist())


def divided(text: str, seconds: Floats) -> list[str]:
    """A turn's words among its stretches, by their lengths. That is a guess, good to a few words."""
    blank = " " * (" " in text or text.isascii())  # Chinese and Japanese have none
    words = text.split() if blank else list(text)
    sizes = np.array([len(word) + len(blank) for word in words])
    middles = (sizes.cumsum() - sizes / 2) / max(sizes.sum(), 1)
    places = np.searchsorted(seconds.cumsum() / max(seconds.sum(), 1e-9), middles).tolist()
    return [
        blank.join(word for word, own in zip(words, places, strict=True) if own == place)
        for place in range(len(seconds))
    ]
