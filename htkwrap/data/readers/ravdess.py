"""Reads the speech of the Ryerson Audio-Visual Database of Emotional Speech and Song (RAVDESS)."""

import re
from collections.abc import Iterator
from pathlib import Path

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings
from htkwrap.data.files import list_files, match_audio_names
from htkwrap.data.sources import Source
from htkwrap.data.utterance import Utterance

LAYOUT = "files such as Actor_01/03-01-05-01-02-01-01.wav"
EMOTIONS = ["neutral", "calm", "happiness", "sadness", "anger", "fear", "disgust", "surprise"]
TEXTS = {"01": "Kids are talking by the door", "02": "Dogs are sitting by the door"}
_NAME = re.compile(
    r"03-(?P<channel>0[12])-(?P<emotion>0[1-8])-0(?P<intensity>[12])-(?P<text>0[12])-0(?P<repetition>[12])"
    r"-(?P<actor>\d\d)"
)


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    """Yield each spoken sentence, with the labels that its file's name encodes."""
    for file, name in match_audio_names(list_files(path), _NAME, findings):
        if name["channel"] == "02":
            findings.exclude(file.stem, "song, not speech")
            continue
        yield Utterance(
            file.stem,
            (Clip(file.path),),
            name["actor"],
            file.location,
            emotion=EMOTIONS[int(name["emotion"]) - 1],
            gender="male" if int(name["actor"]) % 2 else "female",
            text=TEXTS[name["text"]],
            # An intensity of 1 is normal and 2 strong.
            fields={
                "sentence": name["text"],
                "intensity": name["intensity"],
                "repetition": name["repetition"],
            },
        )
