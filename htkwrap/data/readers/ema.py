"""Reads the emotional speech of USC's electromagnetic articulography (EMA) corpus."""

import re
from collections.abc import Iterator
from pathlib import Path

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings, InputError
from htkwrap.data.files import list_files, match_audio_names
from htkwrap.data.sources import Corpus, Source
from htkwrap.data.utterance import Utterance
from htkwrap.formats.files import read_fields

LAYOUT = "files such as ab/Wavfiles/4emo_ab_angry_01_001.wav, and the folder HumanEval"
EMOTIONS = {"happy": "happiness", "angry": "anger", "sad": "sadness", "neutral": "neutral"}  # in voting order
GENDERS = {"ab": "male", "jn": "female", "ls": "female"}
PROMPTS = {"ab": "ema_14sents_rand_ab", "jn": "ema_10sents_rand_ls_jn", "ls": "ema_10sents_rand_ls_jn"}
VOTES = ["best_abe_files", "best_joy_files", "best_lau_files"]
SHARED_BY_AB = "matched_uid_ab"
LISTENERS = 4
_NAME = re.compile(
    r"4emo_(?P<speaker>ab|jn|ls)_(?P<emotion>happy|angry|sad|neutral)_(?P<prompt>\d\d)(_\d{3})?"
)


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    """Yield each sentence, with its prompt and its listeners' agreement."""
    files = list_files(path)
    notes = {file.stem.lower(): file.path for file in files if file.suffix == ".txt"}
    prompts = {speaker: _read_prompts(notes.get(name)) for speaker, name in PROMPTS.items()}
    agreement = {stem: share for name in VOTES for stem, share in _read_agreement(notes.get(name))}
    shared = {
        int(cell) for row in _read_rows(notes.get(SHARED_BY_AB)) for cell in row[1:] if cell.isdecimal()
    }
    for file, name in match_audio_names(files, _NAME, findings):
        speaker, prompt = name["speaker"], int(name["prompt"])
        # Only ab reads sentences of his own, and their places in his shuffled list must be looked up.
        if speaker == "ab" and isinstance(source, Corpus) and source.shared_sentences:
            if not shared:
                raise InputError(f"{path}: corpus.shared_sentences needs HumanEval/{SHARED_BY_AB}.txt")
            if prompt not in shared:
                findings.exclude(file.stem, "not one of the ten shared sentences")
                continue
        yield Utterance(
            file.stem,
            (Clip(file.path),),
            speaker,
            file.location,
            emotion=EMOTIONS[name["emotion"]],
            gender=GENDERS[speaker],
            text=prompts[speaker].get(prompt, ""),
            agreement=agreement.get(file.stem),
        )


def _read_rows(path: Path | None) -> list[list[str]]:
    return [fields for _, fields in read_fields(path, "latin-1")] if path else []


def _read_prompts(path: Path | None) -> dict[int, str]:
    entries = (re.fullmatch(r"(\d{1,3}) ?\. ?(.*)", " ".join(row)) for row in _read_rows(path))
    return {int(entry[1]): entry[2] for entry in entries if entry}


def _read_agreement(path: Path | None) -> Iterator[tuple[str, float]]:
    """Yield each file's share of votes for the acted emotion.

    Files with fewer than three votes are not listed.
    """
    for file, *votes in _read_rows(path):
        if name := _NAME.fullmatch(file.removesuffix(".wav")):
            count = dict(zip(EMOTIONS, votes, strict=False)).get(name["emotion"], "")
            if count.isdecimal():
                yield name[0], int(count) / LISTENERS
