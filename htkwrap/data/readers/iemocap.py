"""Reads USC's Interactive Emotional Dyadic Motion Capture database (IEMOCAP), sentence by sentence."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings
from htkwrap.data.files import list_files, match_audio_names
from htkwrap.data.sources import Source
from htkwrap.data.utterance import Utterance, normalise_gender
from htkwrap.formats.files import read_lines

LAYOUT = "Session1/sentences/wav/<dialog>/<dialog>_F000.wav and Session1/dialog/EmoEvaluation/<dialog>.txt"
_NAMES = "anger happiness excitement sadness neutral frustration fear surprise disgust other"
EMOTIONS = {name[:3]: name for name in _NAMES.split()}
_DIALOG = re.compile(r"(?P<session>Ses\d\d)[FM]_(?:impro\d\d[a-z]?|script\d\d_\d[a-z]?)")
_NAME = re.compile(rf"{_DIALOG.pattern}_(?P<actor>[FM])\d{{3}}")
_VERDICT = re.compile(r"\[[^\]]*\]\s+(?P<id>\S+)\s+(?P<code>\w+)\s*(?:\[(?P<ratings>[^\]]*)\])?")
# Raters named F or M are the actors themselves, who have no say in the verdict.
_VOTE = re.compile(r"C-E\d+:(?P<emotions>[^(]*)")
_RATING = re.compile(r"\d+(\.\d*)?")
DIMENSIONS = ("valence", "arousal", "dominance")  # each from 1 to 5; the corpus calls arousal activation
_WORDS = re.compile(r"(?P<id>\S+) \[[^\]]*\]:(?P<text>.*)")


class _Verdict(NamedTuple):
    code: str
    dimensions: dict[str, str]
    votes: list[bool]  # whether each rater named this emotion, perhaps among others


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    """Yield each sentence on whose emotion the raters agreed."""
    files = list_files(path)
    verdicts: dict[str, _Verdict] = {}
    texts: dict[str, str] = {}
    for file in files:
        if (file.folder.lower(), file.suffix) == ("emoevaluation", ".txt"):
            verdicts |= _read_verdicts(file.path)
        if (file.folder.lower(), file.suffix) == ("transcriptions", ".txt"):
            texts |= {line["id"]: _drop_marks(line["text"]) for line in _match_lines(_WORDS, file.path)}

    # The recordings of whole dialogs hold the same speech again.
    sentences = [file for file in files if not _DIALOG.fullmatch(file.stem)]
    for file, name in match_audio_names(sentences, _NAME, findings):
        verdict = verdicts.pop(file.stem, None)
        if verdict is None or verdict.code == "xxx":
            findings.exclude(
                file.stem, "the raters did not agree" if verdict else "no label in EmoEvaluation"
            )
            continue
        yield Utterance(
            file.stem,
            (Clip(file.path),),
            name["session"] + name["actor"],  # the letter after the session says who wore the markers
            file.location,
            emotion=EMOTIONS.get(verdict.code, verdict.code),
            gender=normalise_gender(name["actor"]),
            text=texts.get(file.stem, ""),
            agreement=sum(verdict.votes) / len(verdict.votes) if verdict.votes else None,
            fields={
                "session": name["session"],
                "dialog": file.stem.rpartition("_")[0],
                "scenario": "improvised" if "impro" in file.stem else "scripted",
                **verdict.dimensions,
            },
        )
    for sentence in verdicts:
        findings.exclude(sentence, "a label without audio")


def _read_verdicts(path: Path) -> dict[str, _Verdict]:
    """Read a file of EmoEvaluation, which has a line for each sentence and then one for each rater."""
    verdicts, verdict = {}, None
    for line in read_lines(path, "latin-1"):
        if head := _VERDICT.match(line):
            ratings = zip(DIMENSIONS, map(str.strip, (head["ratings"] or "").split(",")), strict=False)
            dimensions = {name: rating for name, rating in ratings if _RATING.fullmatch(rating)}
            verdict = verdicts[head["id"]] = _Verdict(head["code"], dimensions, [])
        elif verdict and (vote := _VOTE.match(line)):
            named = {emotion.strip().lower()[:3] for emotion in vote["emotions"].split(";")}
            verdict.votes.append(verdict.code in named)
    return verdicts


def _match_lines(shape: re.Pattern[str], path: Path) -> list[re.Match[str]]:
    return [match for line in read_lines(path, "latin-1") if (match := shape.match(line))]


def _drop_marks(text: str) -> str:
    """Drop marks such as [LAUGHTER] from a transcript."""
    return " ".join(word for word in text.split() if not word.startswith("["))
