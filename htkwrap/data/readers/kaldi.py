"""Reads the format `kaldi`: a Kaldi data folder. The commands in wav.scp are parsed, and never run."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from os.path import exists
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import soundfile

from htkwrap import audio
from htkwrap.audio import Clip
from htkwrap.core.errors import Findings, InputError
from htkwrap.data.columns import is_absent
from htkwrap.data.files import locate_audio
from htkwrap.data.sources import COLUMNS, Source
from htkwrap.data.utterance import Utterance
from htkwrap.formats.files import read_fields, tidy
from htkwrap.formats.table import normalise_number, parse_number

_SOX_HARMLESS = {"-D", "--no-dither", "-R", "-q", "--no-show-progress", "--ignore-length"}
_FLAC_HARMLESS = {"--decode", "--stdout", "--silent", "--totally-silent", "--force"}
_FFMPEG_HARMLESS = {"-y", "-n", "-vn", "-nostdin", "-hide_banner", "-nostats", "-bitexact"}
_FFMPEG_QUIET = {"-v", "-loglevel", "-threads", "-map_metadata", "-fflags"}
_CONTAINERS = {"wav", "wavpcm", "rif", "flac", "sph", "nist", "aiff", "aif", "au", "mp3", "ogg", "opus"}

LAYOUT = "a folder with wav.scp, utt2spk and utt2emo, and perhaps segments, text and spk2gender"
OVERSHOOT = 0.5  # seconds by which Kaldi lets a segment end after its recording
FULL_BAND = 16000  # Hz; resampling to this rate or more leaves the band that is analysed
_FILES = {"speaker": "utt2spk", "emotion": "utt2emo", "text": "text", "gender": "spk2gender"}


@dataclass
class Conversion:
    """What a command in wav.scp would do, built up as its words are parsed."""

    file: str = ""
    channel: int | None = None  # from 0
    rate: float | None = None  # the lowest that the audio is resampled to

    def resample(self, rate: str) -> None:
        """Note that the audio is resampled to a rate such as `16000` or `16k`."""
        if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)(k?)", rate)):
            raise _make_refusal(rate)
        hertz = float(match[1]) * (1000 if match[2] else 1)
        self.rate = min(hertz, self.rate or hertz)

    def select(self, channel: str, first: int) -> None:
        """Note that one channel is taken, by a program that counts channels from `first`."""
        if not channel.isdecimal() or int(channel) < first or self.channel is not None:
            raise _make_refusal(f"channel {channel}")
        self.channel = int(channel) - first

    def open(self, name: str) -> None:
        """Note a program's input.

        Only the first program of a pipe names a file, and the others read its output.
        """
        if (name in ("-", "pipe:", "pipe:0", "/dev/stdin")) != bool(self.file):
            raise _make_refusal(name)
        self.file = self.file or name


def parse_conversion(command: str) -> Conversion:
    """Parse a pipe that only decodes, resamples or takes one channel.

    Any other is a ValueError for the user.
    """
    if re.search(r"[$`;&<>]", command := re.sub(r"2> ?/dev/null|< ?/dev/null", "", command)):
        raise ValueError("this command needs a shell, and none is ever run. Name the audio file itself.")
    lexer = shlex.shlex(command, posix=True, punctuation_chars="|")
    lexer.whitespace_split, lexer.commenters = True, ""
    conversion, words = Conversion(), []
    for word in lexer:
        if word != "|":
            words.append(word)
            continue
        program = PurePosixPath("".join(words[:1])).name
        if program not in _PROGRAMS:
            raise ValueError(
                f"this is a command, and none is ever run. Only a plain conversion by {', '.join(_PROGRAMS)} "
                "is understood. Name the audio file itself."
            )
        _PROGRAMS[program](iter(words[1:]), conversion)
        words = []
    if not conversion.file:
        raise ValueError("this command names no audio file.")
    return conversion


def _make_refusal(part: str) -> ValueError:
    return ValueError(
        f"'{part}' in this command may change the sound, and no command is ever run. "
        "Run it yourself, and name the files that it makes."
    )


def _expect(option: str, words: Iterator[str], allowed: set[str]) -> None:
    if (value := next(words, "")).lower() not in allowed:
        raise _make_refusal(f"{option} {value}")


def _parse_cat(words: Iterator[str], conversion: Conversion) -> None:
    for word in words:
        conversion.open(word)


def _parse_flac(words: Iterator[str], conversion: Conversion) -> None:
    for word in words:
        if word == "-" or not word.startswith("-"):
            conversion.open(word)
        elif word not in _FLAC_HARMLESS and not re.fullmatch(r"-[cdsf]+", word):
            raise _make_refusal(word)


def _parse_sph2pipe(words: Iterator[str], conversion: Conversion) -> None:
    for word in words:
        if word == "-f":
            _expect(word, words, _CONTAINERS)
        elif word == "-c":
            conversion.select(next(words, ""), first=1)
        elif not word.startswith("-"):
            conversion.open(word)
        elif word != "-p":
            raise _make_refusal(word)


def _parse_sox(words: Iterator[str], conversion: Conversion) -> None:
    """Parse SoX's arguments: options, the input, options, `-` for the output, and then effects."""
    opened = False
    for word in words:
        if word in ("-t", "--type"):
            _expect(word, words, _CONTAINERS)
        elif word in _SOX_HARMLESS or re.fullmatch(r"-V\d?", word):
            continue
        elif not opened and (word == "-" or not word.startswith("-")):
            conversion.open(word)
            opened = True
        elif not opened:
            raise _make_refusal(word)  # before the input, a format option overrules its header
        elif word in ("-r", "--rate", "rate"):
            conversion.resample(next((word for word in words if word not in ("-v", "-h")), ""))
        elif word in ("-b", "--bits"):
            _expect(word, words, {"16", "24", "32"})
        elif word in ("-e", "--encoding"):
            _expect(word, words, {"signed", "signed-integer", "float", "floating-point"})
        elif word in ("-c", "--channels", "channels"):
            _expect(word, words, {"1", "2"})
        elif word == "remix":
            if (channel := next(words, "")) not in ("-", "1,2", "1-2"):
                conversion.select(channel, first=1)
        elif word != "-":
            raise _make_refusal(word)


def _parse_ffmpeg(words: Iterator[str], conversion: Conversion) -> None:
    opened = False
    for word in words:
        if word == "-i":
            conversion.open(next(words, ""))
            opened = True
        elif word in _FFMPEG_QUIET or word in ("-ab", "-b:a"):  # PCM has no bit rate to set
            next(words, "")
        elif word == "-f":
            _expect(word, words, {"wav"} if opened else _CONTAINERS)
        elif opened and word == "-ar":
            conversion.resample(next(words, ""))
        elif opened and word == "-ac":
            _expect(word, words, {"1", "2"})
        elif opened and word in ("-acodec", "-c:a", "-codec:a"):
            _expect(word, words, {"pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le"})
        elif opened and word == "-map_channel":
            conversion.select(next(words, "").removeprefix("0.0."), first=0)
        elif word not in _FFMPEG_HARMLESS and word not in ("-", "pipe:", "pipe:1", "/dev/stdout"):
            raise _make_refusal(word)


_PROGRAMS = {
    "sox": _parse_sox,
    "sph2pipe": _parse_sph2pipe,
    "flac": _parse_flac,
    "ffmpeg": _parse_ffmpeg,
    "cat": _parse_cat,
}


class _Entry(NamedTuple):
    where: str = ""
    value: str = ""


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    """Yield an utterance for each segment, or for each recording if there is no file `segments`."""

    def read_if_present(name: str) -> dict[str, _Entry]:
        return _read_entries(path / name, source.encoding, findings) if exists(path / name) else {}  # noqa: PTH110

    named = [name for name in source.columns.values() if not is_absent(name)]
    if absent := [name for name in ["wav.scp", *named] if not exists(path / name)]:  # noqa: PTH110
        raise InputError(
            f"{path}: no {' or '.join(absent)}. Expected {LAYOUT}; `columns` can name other files."
        )
    extras = {file.name[4:].lower(): file.name for file in sorted(path.glob("utt2?*")) if not file.suffix}
    files = {label: name for label, name in extras.items() if name not in _FILES.values()}
    files |= {label: name for label, name in _FILES.items() if label not in files or (path / name).exists()}
    files |= source.columns
    tables = {label: read_if_present(name) for label, name in files.items()}
    recordings = read_if_present("wav.scp")
    clips = _locate_recordings(recordings, path, source, findings)
    segments = read_if_present("segments") or {
        key: _Entry(at, f"{key} 0 -1") for key, (at, _) in recordings.items()
    }

    utterances = []
    for key, (where, segment) in segments.items():
        labels = {label: table.get(key, _Entry()).value for label, table in tables.items()}
        try:
            recording, start, end, channel = _parse_segment(segment, recordings)
            if tables["speaker"] and not labels["speaker"]:
                raise ValueError(f"{key} is missing from {files['speaker']}")
        except ValueError as error:
            findings.add_fault(where, str(error))
            continue
        if whole := clips.get(recording):
            # A command that has taken one channel leaves no other to choose.
            clip = Clip(whole.path, start, end, channel if whole.channel is None else whole.channel)
            gender = tables["gender"].get(labels["speaker"], _Entry(value=labels["gender"])).value
            fields = {
                label: normalise_number(tidy(text)) for label, text in labels.items() if label not in COLUMNS
            }
            utterances.append(
                Utterance(
                    key,
                    (clip,),
                    labels["speaker"],
                    where,
                    labels["emotion"],
                    gender,
                    labels["text"],
                    fields=fields,
                )
            )

    for key in sorted((tables["speaker"].keys() | tables["emotion"].keys()) - segments.keys()):
        findings.exclude(key, "a label without audio")
    used = {key for _, segment in segments.values() for key in segment.split()[:1]}
    for key in sorted(recordings.keys() - used):
        findings.exclude(key, "a recording without segments")
    return _trim_overshoots(utterances)


def _read_entries(path: Path, encoding: str, findings: Findings) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for number, (key, *value) in read_fields(path, encoding, limit=1):
        if key in entries:
            findings.add_fault(f"{path}:{number}", f"'{key}' is already listed at {entries[key].where}")
        entries.setdefault(key, _Entry(f"{path}:{number}", "".join(value)))
    return entries


def _locate_recordings(
    entries: dict[str, _Entry], folder: Path, source: Source, findings: Findings
) -> dict[str, Clip]:
    conversions = {}
    for key, (where, value) in entries.items():
        try:
            if not value or "\0" in value or re.search(r"\.ark:\d+$", value):
                raise ValueError("expected the path of an audio file.")
            conversions[key] = parse_conversion(value) if value.endswith("|") else Conversion(value)
        except ValueError as error:
            findings.add_fault(where, str(error))
    files = _find_audio_files(
        {conversion.file for conversion in conversions.values()}, folder, source, findings
    )
    clips = {}
    for key, conversion in conversions.items():
        file, rate = files[conversion.file], conversion.rate
        if rate and rate < FULL_BAND and rate < _read_rate(file):
            findings.add_fault(
                entries[key].where,
                f"this command lowers the rate to {rate:g} Hz, which changes the sound, and no command is "
                "ever run. Name the file itself, and set audio.sample_rate.",
            )
        else:
            clips[key] = Clip(file, channel=conversion.channel)
    return clips


def _find_audio_files(names: set[str], folder: Path, source: Source, findings: Findings) -> dict[str, Path]:
    findings.advise(
        folder, "no such file", "If the audio was moved, set `audio_folder`, from the data folder."
    )
    if source.audio_folder is not None:
        return {
            name: file.path
            for name, file in locate_audio(names, folder / source.audio_folder, True, findings).items()
        }
    # Kaldi's paths start at the folder of its scripts, as a rule two above data/train.
    bases = (folder, *folder.absolute().parents[:3])
    return {name: next(filter(exists, (base / name for base in bases)), folder / name) for name in names}


def _read_rate(file: Path) -> int:
    """Read a file's sample rate.

    It is 0 if the file cannot be read, which the check of the audio will report.
    """
    with suppress(InputError):
        return audio.read_sample_rate(file)
    return 0


def _parse_segment(text: str, recordings: dict[str, _Entry]) -> tuple[str, float, float | None, int | None]:
    fields = text.split()
    if len(fields) not in (3, 4) or not all(re.fullmatch(r"\d{1,3}", channel) for channel in fields[3:]):
        raise ValueError("expected an utterance, a recording, a start, an end, and perhaps a channel from 0")
    if fields[0] not in recordings:
        raise ValueError(f"'{fields[0]}' is missing from wav.scp")
    start, end = parse_number(fields[1]), parse_number(fields[2])
    if start < 0 or (end <= start and end != -1):
        raise ValueError(f"expected 0 <= start < end, found {start:g} and {end:g}")
    return fields[0], start, None if end == -1 else end, int(fields[3]) if fields[3:] else None


def _trim_overshoots(utterances: list[Utterance]) -> Iterator[Utterance]:
    """Cut an end that overshoots a little back to the recording's. More than that is left to be reported."""
    last_ends: dict[Path, float] = defaultdict(float)
    for (clip,) in (utterance.clips for utterance in utterances):
        last_ends[clip.path] = max(last_ends[clip.path], clip.end or 0)
    length_of = cache(lambda file: _measure_seconds(file, last_ends[file]))
    for utterance in utterances:
        (clip,) = utterance.clips
        if clip.end and clip.start < (length := length_of(clip.path)) < clip.end <= length + OVERSHOOT:
            utterance = replace(utterance, clips=(clip._replace(end=length),))
        yield utterance


def _measure_seconds(file: Path, needed: float) -> float:
    """Measure a file's length.

    Decoding is slow, so a header that promises the `needed` seconds is believed.
    """
    if not exists(file) or not file.is_file():  # noqa: PTH110
        return 0
    with suppress(soundfile.SoundFileError):
        if soundfile.info(file).duration >= needed:
            return needed
    with suppress(InputError):
        return audio.measure_duration(file)
    return 0
