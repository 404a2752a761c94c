"""Reads the Berlin Database of Emotional Speech (EmoDB), however an edition nests its folders."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings, InputError
from htkwrap.core.timing import Span
from htkwrap.data.files import collect_faults, list_files, match_audio_names
from htkwrap.data.sources import Source
from htkwrap.data.utterance import Utterance
from htkwrap.formats.files import read_fields
from htkwrap.formats.table import parse_number, read_table

LAYOUT = "files such as wav/03a01Fa.wav"
EMOTIONS = {
    "W": "anger",
    "L": "boredom",
    "E": "disgust",
    "A": "fear",
    "F": "happiness",
    "T": "sadness",
    "N": "neutral",
}
GENDERS = dict.fromkeys(["03", "10", "11", "12", "15"], "male")
GENDERS |= dict.fromkeys(["08", "09", "13", "14", "16"], "female")
TEXTS = {
    "a01": "Der Lappen liegt auf dem Eisschrank.",
    "a02": "Das will sie am Mittwoch abgeben.",
    "a04": "Heute abend könnte ich es ihm sagen.",
    "a05": "Das schwarze Stück Papier befindet sich da oben neben dem Holzstück.",
    "a07": "In sieben Stunden wird es soweit sein.",
    "b01": "Was sind denn das für Tüten, die da unter dem Tisch stehen?",
    "b02": "Sie haben es gerade hochgetragen und jetzt gehen sie wieder runter.",
    "b03": "An den Wochenenden bin ich jetzt immer nach Hause gefahren und habe Agnes besucht.",
    "b09": "Ich will das eben wegbringen und dann mit Karl was trinken gehen.",
    "b10": "Die wird auf dem Platz sein, wo wir sie immer hinlegen.",
}
_NAME = re.compile(r"(?P<speaker>\d\d)(?P<text>[ab]\d\d)(?P<emotion>[WLEAFTN])[a-z]", re.I | re.A)


class _Rating(NamedTuple):
    """The listeners' verdict on one file, as shares from 0 to 1."""

    recognition: float  # who heard the acted emotion
    naturalness: float | None  # who found it natural


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    """Yield each sentence, with its ratings and the times of its syllables where the edition has them."""
    # The laryngograph's signals have the same names as the speech.
    files = [file for file in list_files(path) if "laryngo" not in file.relative.lower().split("/")]
    syllables = {file.stem: file.path for file in files if file.suffix == ".silb"}
    ratings: dict[str, _Rating] = {}
    for file in files:
        if (file.stem.lower(), file.suffix) == ("erkennung", ".txt"):
            with collect_faults(findings):
                ratings |= _read_ratings(file.path)
    for file, name in match_audio_names(files, _NAME, findings):
        rating = ratings.get(file.stem)
        rated = (
            {"naturalness": f"{rating.naturalness:g}"} if rating and rating.naturalness is not None else {}
        )
        with collect_faults(findings):
            yield Utterance(
                file.stem,
                (Clip(file.path),),
                name["speaker"],
                file.location,
                emotion=EMOTIONS[name["emotion"].upper()],
                gender=GENDERS.get(name["speaker"], ""),
                text=TEXTS.get(name["text"].lower(), ""),
                agreement=rating.recognition if rating else None,
                speech=_read_syllables(syllables[file.stem]) if file.stem in syllables else (),
                fields={"sentence": name["text"].lower()} | rated,
            )


def _read_ratings(path: Path) -> dict[str, _Rating]:
    ratings = {}
    for row in read_table(path, ["satz", "erkannt"], "latin-1"):
        try:
            natural = row.number("natuerlich") / 100 if row.cells.get("natuerlich") else None
            ratings[row.cells["satz"].partition(".")[0]] = _Rating(row.number("erkannt") / 100, natural)
        except ValueError as error:
            raise InputError(f"{path}:{row.line}: {error}") from error
    return ratings


def _read_syllables(path: Path) -> tuple[Span, ...]:
    """Read a .silb file. Each syllable lasts until the next line's time, and `.` and `(` are not speech."""
    marks = []
    for number, (time, *label) in read_fields(path, "latin-1", limit=1):
        try:
            marks.append((parse_number(time), "".join(label)))
        except ValueError as error:
            raise InputError(f"{path}:{number}: {error}") from error
    return tuple(Span(start, end, label) for (start, label), (end, _) in pairwise(marks) if label.strip(".("))
