"""The format `kaldi`: a data folder, whose commands in wav.scp are read and never run."""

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
from htkwrap.data.sources import COLUMNS, Source
from htkwrap.data.tables.columns import is_absent
from htkwrap.data.tables.paths import locate_audio
from htkwrap.data.utterance import Utterance
from htkwrap.formats.files import read_fields, tidy
from htkwrap.formats.table import parse_number, plain_number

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
    file: str = ""
    channel: int | None = None  # from 0
    rate: float | None = None  # the lowest that the audio is resampled to

    def resample(self, rate: str) -> None:
        if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)(k?)", rate)):
            raise _refusal(rate)
        hertz = float(match[1]) * (1000 if match[2] else 1)
        self.rate = min(hertz, self.rate or hertz)

    def select(self, channel: str, first: int) -> None:
        if not channel.isdecimal() or int(channel) < first or self.channel is not None:
            raise _refusal(f"channel {channel}")
        self.channel = int(channel) - first

    def open(self, name: str) -> None:
        """Only the first program of a pipe names a file, and the others read its output."""
        if (name in ("-", "pipe:", "pipe:0", "/dev/stdin")) != bool(self.file):
            raise _refusal(name)
        self.file = self.file or name


def parse_conversion(command: str) -> Conversion:
    """Of a pipe that only decodes, resamples, or takes one channel. A ValueError is for the user."""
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


def _refusal(part: str) -> ValueError:
    return ValueError(
        f"'{part}' in this command may change the sound, and no command is ever run. "
        "Run it yourself, and name the files that it makes."
    )


def _expect(option: str, words: Iterator[str], allowed: set[str]) -> None:
    if (value := next(words, "")).lower() not in allowed:
        raise _refusal(f"{option} {value}")


def _cat(words: Iterator[str], conversion: Conversion) -> None:
    for word in words:
        conversion.open(word)


def _flac(words: Iterator[str], conversion: Conversion) -> None:
    for word in words:
        if word == "-" or not word.startswith("-"):
            conversion.open(word)
        elif word not in _FLAC_HARMLESS and not re.fullmatch(r"-[cdsf]+", word):
            raise _refusal(word)


def _sph2pipe(words: Iterator[str], conversion: Conversion) -> None:
    for word in words:
        if word == "-f":
            _expect(word, words, _CONTAINERS)
        elif word == "-c":
            conversion.select(next(words, ""), first=1)
        elif not word.startswith("-"):
            conversion.open(word)
        elif word != "-p":
            raise _refusal(word)


def _sox(words: Iterator[str], conversion: Conversion) -> None:
    """Options, the input, options, `-` for the output, and then effects."""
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
            raise _refusal(word)  # before the input, a format option overrules its header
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
            raise _refusal(word)


def _ffmpeg(words: Iterator[str], conversion: Conversion) -> None:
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
            raise _refusal(word)


_PROGRAMS = {"sox": _sox, "sph2pipe": _sph2pipe, "flac": _flac, "ffmpeg": _ffmpeg, "cat": _cat}


class _Entry(NamedTuple):
    where: str = ""
    value: str = ""


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    def entries(name: str) -> dict[str, _Entry]:
        return _entries(path / name, source.encoding, findings) if exists(path / name) else {}  # noqa: PTH110

    named = [name for name in source.columns.values() if not is_absent(name)]
    if absent := [name for name in ["wav.scp", *named] if not exists(path / name)]:  # noqa: PTH110
        raise InputError(
            f"{path}: no {' or '.join(absent)}. Expected {LAYOUT}; `columns` can name other files."
        )
    extras = {file.name[4:].lower(): file.name for file in sorted(path.glob("utt2?*")) if not file.suffix}
    files = {label: name for label, name in extras.items() if name not in _FILES.values()}
    files |= {label: name for label, name in _FILES.items() if label not in files or (path / name).exists()}
    files |= source.columns
    tables = {label: entries(name) for label, name in files.items()}
    recordings = entries("wav.scp")
    clips = _recordings(recordings, path, source, findings)
    segments = entries("segments") or {key: _Entry(at, f"{key} 0 -1") for key, (at, _) in recordings.items()}

    utterances = []
    for key, (where, segment) in segments.items():
        labels = {label: table.get(key, _Entry()).value for label, table in tables.items()}
        try:
            recording, start, end, channel = _segment(segment, recordings)
            if tables["speaker"] and not labels["speaker"]:
                raise ValueError(f"{key} is missing from {files['speaker']}")
        except ValueError as error:
            findings.fault(where, str(error))
            continue
        if whole := clips.get(recording):
            # A command that has taken one channel leaves no other to choose.
            clip = Clip(whole.path, start, end, channel if whole.channel is None else whole.channel)
            gender = tables["gender"].get(labels["speaker"], _Entry(value=labels["gender"])).value
            fields = {
                label: plain_number(tidy(text)) for label, text in labels.items() if label not in COLUMNS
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
    return _trimmed(utterances)


def _entries(path: Path, encoding: str, findings: Findings) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for number, (key, *value) in read_fields(path, encoding, limit=1):
        if key in entries:
            findings.fault(f"{path}:{number}", f"'{key}' is already listed at {entries[key].where}")
        entries.setdefault(key, _Entry(f"{path}:{number}", "".join(value)))
    return entries


def _recordings(
    entries: dict[str, _Entry], folder: Path, source: Source, findings: Findings
) -> dict[str, Clip]:
    conversions = {}
    for key, (where, value) in entries.items():
        try:
            if not value or "\0" in value or re.search(r"\.ark:\d+$", value):
                raise ValueError("expected the path of an audio file.")
            conversions[key] = parse_conversion(value) if value.endswith("|") else Conversion(value)
        except ValueError as error:
            findings.fault(where, str(error))
    files = _find_audio_files(
        {conversion.file for conversion in conversions.values()}, folder, source, findings
    )
    clips = {}
    for key, conversion in conversions.items():
        file, rate = files[conversion.file], conversion.rate
        if rate and rate < FULL_BAND and rate < _own_rate(file):
            findings.fault(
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
            name: each.path
            for name, each in locate_audio(names, folder / source.audio_folder, True, findings).items()
        }
    # Kaldi's paths start at the folder of its scripts, as a rule two above data/train.
    bases = (folder, *folder.absolute().parents[:3])
    return {name: next(filter(exists, (base / name for base in bases)), folder / name) for name in names}


def _own_rate(file: Path) -> int:
    """0 for a file that cannot be read, which the check of the audio reports."""
    with suppress(InputError):
        return audio.own_rate(file)
    return 0


def _segment(text: str, recordings: dict[str, _Entry]) -> tuple[str, float, float | None, int | None]:
    fields = text.split()
    if len(fields) not in (3, 4) or not all(re.fullmatch(r"\d{1,3}", channel) for channel in fields[3:]):
        raise ValueError("expected an utterance, a recording, a start, an end, and perhaps a channel from 0")
    if fields[0] not in recordings:
        raise ValueError(f"'{fields[0]}' is missing from wav.scp")
    start, end = parse_number(fields[1]), parse_number(fields[2])
    if start < 0 or (end <= start and end != -1):
        raise ValueError(f"expected 0 <= start < end, found {start:g} and {end:g}")
    return fields[0], start, None if end == -1 else end, int(fields[3]) if fields[3:] else None


def _trimmed(utterances: list[Utterance]) -> Iterator[Utterance]:
    """An end that overshoots by little becomes the recording's. More than that is left to be reported."""
    last_ends: dict[Path, float] = defaultdict(float)
    for (clip,) in (utterance.clips for utterance in utterances):
        last_ends[clip.path] = max(last_ends[clip.path], clip.end or 0)
    length_of = cache(lambda file: _length(file, last_ends[file]))
    for utterance in utterances:
        (clip,) = utterance.clips
        if clip.end and clip.start < (length := length_of(clip.path)) < clip.end <= length + OVERSHOOT:
            utterance = replace(utterance, clips=(clip._replace(end=length),))
        yield utterance


def _length(file: Path, needed: float) -> float:
    """In seconds. Decoding is slow, so a header that promises the `needed` length is believed."""
    if not exists(file) or not file.is_file():  # noqa: PTH110
        return 0
    with suppress(soundfile.SoundFileError):
        if soundfile.info(file).duration >= needed:
            return needed
    with suppress(InputError):
        return audio.duration(file)
    return 0
