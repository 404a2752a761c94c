"""TIMIT: the LDC's tree in either letter case, the Kaggle copy and NLTK's sample."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings, InputError
from htkwrap.core.timing import Span
from htkwrap.data.files import File, list_files, noting
from htkwrap.data.sources import Source
from htkwrap.data.utterance import Utterance, gender_name, phone_name
from htkwrap.formats.files import read_lines

LAYOUT = "files such as train/dr1/fcjf0/sa1.wav or dr1-fvmh0/sa1.wav, each with its .phn"
RATE = 16000
_ID = re.compile(r"(?:dr\d-)?(?P<id>(?P<speaker>[mf][a-z]{3}\d)/s[aix]\d+)")


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    sentences: dict[str, list[File]] = defaultdict(list)
    for file in list_files(path):
        # Cut at the first dot, SA1.WAV falls together with its converted twin SA1.WAV.wav.
        name = file.relative.rpartition("/")[0] + "/" + file.stem.partition(".")[0]
        sentences[name.lower()].append(file)

    seen: dict[str, str] = {}
    for name, files in sentences.items():
        audio = min((file for file in files if file.is_audio), key=_preference, default=None)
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
            with noting(findings):
                yield Utterance(
                    match["id"],
                    (Clip(audio.path),),
                    match["speaker"],
                    audio.location,
                    emotion="neutral",
                    gender=gender_name(match["speaker"][0]),
                    text=_text(beside[".txt"].path) if ".txt" in beside else "",
                    held_out=name.split("/")[-4:-3] == ["test"],
                    phones=_phones(beside[".phn"].path) if ".phn" in beside else (),
                )


def _preference(audio: File) -> tuple[bool, int]:
    return audio.suffix != ".wav", len(audio.stem)


def _text(path: Path) -> str:
    return " ".join(read_lines(path, "latin-1")[0].split()[2:])


def _phones(path: Path) -> tuple[Span, ...]:
    phones = []
    for number, line in enumerate(read_lines(path, "latin-1"), 1):
        try:
            begin, end, phone = line.split()
            phones.append(Span(int(begin) / RATE, int(end) / RATE, phone_name(phone)))
        except (ValueError, OverflowError) as error:
            if line.strip():
                raise InputError(f"{path}:{number}: expected two sample numbers and a phone.") from error
    return tuple(phones)
