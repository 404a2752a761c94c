"""Reads TIMIT: the LDC's tree in either letter case, the Kaggle copy and NLTK's sample."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings, InputError
from htkwrap.core.timing import Span
from htkwrap.data.files import File, collect_faults, list_files
from htkwrap.data.sources import Source
from htkwrap.data.utterance import Utterance, normalise_gender, normalise_phone
from htkwrap.formats.files import read_lines

LAYOUT = "files such as train/dr1/fcjf0/sa1.wav or dr1-fvmh0/sa1.wav, each with its .phn"
RATE = 16000
_ID = re.compile(r"(?:dr\d-)?(?P<id>(?P<speaker>[mf][a-z]{3}\d)/s[aix]\d+)")


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    """Yield each sentence as neutral speech, with its phone times."""
    sentences: dict[str, list[File]] = defaultdict(list)
    for file in list_files(path):
        # Cut at the first dot, SA1.WAV falls together with its converted twin SA1.WAV.wav.
        name = file.relative.rpartition("/")[0] + "/" + file.stem.partition(".")[0]
        sentences[name.lower()].append(file)

    seen: dict[str, str] = {}
    for name, files in sentences.items():
        audio = min((file for file in files if file.is_audio), key=_rank_copy, default=None)
        beside = {file.suffix: file for file in files}
        match = _ID.fullmatch(f"{files[0].folder.lower()}/{name.rpartition('/')[2]}")
        if not audio:
            if match and ".phn" in beside:
                findings.exclude(match["id"], "phone labels without audio")
        elif not match:
            findings.exclude(audio.relative, "not named like the files of this corpus")
        elif seen.setdefault(match["id"], audio.relative) != audio.relative:
            findings.exclude(audio.relative, f"a second copy of {seen[match['id']]}")
        else:
            with collect_faults(findings):
                yield Utterance(
                    match["id"],
                    (Clip(audio.path),),
                    match["speaker"],
                    audio.location,
                    emotion="neutral",
                    gender=normalise_gender(match["speaker"][0]),
                    text=_read_text(beside[".txt"].path) if ".txt" in beside else "",
                    held_out=name.split("/")[-4:-3] == ["test"],
                    phones=_read_phones(beside[".phn"].path) if ".phn" in beside else (),
                )


def _rank_copy(audio: File) -> tuple[bool, int]:
    return audio.suffix != ".wav", len(audio.stem)


def _read_text(path: Path) -> str:
    return " ".join(read_lines(path, "latin-1")[0].split()[2:])


def _read_phones(path: Path) -> tuple[Span, ...]:
    phones = []
    for number, line in enumerate(read_lines(path, "latin-1"), 1):
        try:
            begin, end, phone = line.split()
            phones.append(Span(int(begin) / RATE, int(end) / RATE, normalise_phone(phone)))
        except (ValueError, OverflowError) as error:
            if line.strip():
                raise InputError(f"{path}:{number}: expected two sample numbers and a phone.") from error
    return tuple(phones)
