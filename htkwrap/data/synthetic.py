"""Synthesises the demos' corpora from fixed seeds. They exercise the tool and say nothing of people.

The voice is a toy: pulses and noise through formants, coloured by speaker and emotion.
"""

import csv
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from htkwrap.core.arrays import Floats
from htkwrap.core.timing import Span

RATE = 16000
HOP = 128  # samples; frames are twice as long
PAUSE = "pau"

SPEAKERS = {"f1": "female", "f2": "female", "f3": "female", "m1": "male", "m2": "male", "m3": "male"}


class Sound(NamedTuple):
    """How one phone sounds."""

    formants: tuple[int, int, int]  # Hz
    voicing: float  # the amplitude of the pulses
    noise: float
    seconds: float
    glide: tuple[int, int, int] | None = None  # where a diphthong's formants end


SOUNDS = {
    "iy": Sound((280, 2250, 2950), 0.9, 0.03, 0.11),
    "ih": Sound((400, 1950, 2550), 0.9, 0.03, 0.09),
    "eh": Sound((540, 1800, 2480), 1.0, 0.03, 0.10),
    "aa": Sound((730, 1100, 2450), 1.0, 0.03, 0.12),
    "ah": Sound((620, 1200, 2400), 1.0, 0.03, 0.09),
    "uw": Sound((320, 900, 2250), 0.9, 0.03, 0.11),
    "ay": Sound((720, 1200, 2500), 1.0, 0.03, 0.15, (380, 2050, 2700)),
    "ey": Sound((520, 1750, 2500), 1.0, 0.03, 0.14, (320, 2200, 2800)),
    "ow": Sound((560, 1000, 2400), 1.0, 0.03, 0.14, (360, 780, 2300)),
    "l": Sound((340, 1050, 2850), 0.55, 0.02, 0.07),
    "r": Sound((350, 1150, 1550), 0.55, 0.02, 0.07),
    "w": Sound((300, 650, 2200), 0.5, 0.02, 0.07),
    "m": Sound((240, 300, 2100), 0.35, 0.01, 0.08),
    "n": Sound((250, 320, 2600), 0.35, 0.01, 0.08),
    "t": Sound((1800, 3500, 4600), 0.0, 0.12, 0.07),
    "k": Sound((1500, 2000, 3200), 0.0, 0.12, 0.07),
    "d": Sound((220, 1700, 3400), 0.08, 0.08, 0.06),
    "s": Sound((4500, 5600, 6600), 0.0, 0.22, 0.11),
    "sh": Sound((2500, 3300, 4600), 0.0, 0.25, 0.11),
    "z": Sound((250, 4600, 6000), 0.12, 0.16, 0.08),
    PAUSE: Sound((500, 1500, 2500), 0.0, 0.0, 0.13),
}
LEXICON = {
    "call": "k aa l",
    "day": "d ey",
    "knows": "n ow z",
    "let": "l eh t",
    "mice": "m ay s",
    "miss": "m ih s",
    "moon": "m uw n",
    "rain": "r ey n",
    "she": "sh iy",
    "shoes": "sh uw z",
    "slow": "s l ow",
    "sun": "s ah n",
    "time": "t ay m",
    "week": "w iy k",
    "went": "w eh n t",
    "rock": "r aa k",
}


class Manner(NamedTuple):
    """How a voice departs from a plain male one. A speaker's manner and an emotion's add up."""

    pitch: float = 0.0  # octaves
    tilt: float = 0.0  # dB an octave
    level: float = 0.0  # dB
    rate: float = 0.0  # doublings of the tempo
    tract: float = 0.0  # octaves by which the formants rise


EMOTIONS = {
    "anger": Manner(0.40, 3.0, 7.0, 0.25, 0.02),
    "happiness": Manner(0.65, 1.2, 4.0, 0.10, 0.10),
    "neutral": Manner(),
    "sadness": Manner(-0.20, -2.2, -5.0, -0.30, -0.04),
}
BETWEEN_SPEAKERS = Manner(0.08, 0.35, 0.8, 0.05, 0.015)
BETWEEN_TAKES = Manner(0.08, 0.55, 1.4, 0.07, 0.015)


class Spoken(NamedTuple):
    """A synthetic sentence, with the times of its phones and words."""

    samples: Floats  # from -1 to 1, at RATE
    phones: list[Span]
    words: list[Span]

    @property
    def text(self) -> str:
        return " ".join(word.label for word in self.words)


def draw_voice(gender: str, random: np.random.Generator) -> Manner:
    """Draw a random speaker of this gender."""
    typical = Manner(pitch=0.7, tract=0.1) if gender == "female" else Manner()
    return Manner(*random.normal(typical, BETWEEN_SPEAKERS))


def draw_words(count: int, random: np.random.Generator) -> list[str]:
    """Draw so many different words of the lexicon."""
    return [str(word) for word in random.choice(list(LEXICON), count, replace=False)]


def speak(words: Sequence[str], voice: Manner, emotion: str, random: np.random.Generator) -> Spoken:
    """Synthesise words of the LEXICON, and PAUSE as a silence."""
    manner = Manner(*random.normal(np.add(voice, EMOTIONS[emotion]), BETWEEN_TAKES))
    phones, spoken, frames, hops = [], [], [], 0
    for word in words:
        word_start = hops
        for phone in LEXICON.get(word, PAUSE).split():
            seconds = SOUNDS[phone].seconds * 2**-manner.rate * random.uniform(0.85, 1.2)
            count = max(5, round(seconds * RATE / HOP))  # enough for three states of 10 ms
            frames.append(_make_track(SOUNDS[phone], count))
            phones.append(Span(hops * HOP / RATE, (hops + count) * HOP / RATE, phone))
            hops += count
        if word != PAUSE:
            spoken.append(Span(word_start * HOP / RATE, hops * HOP / RATE, word))
    return Spoken(_render(np.concatenate(frames), manner, random), phones, spoken)


def save(path: Path, samples: Floats, rate: int = RATE, container: str = "WAV") -> None:
    """Write samples as a 16-bit file, and make its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Given a name, libsndfile waits for the disk as it closes each file.
    with path.open("wb") as file:
        soundfile.write(file, samples.clip(-1, 1), rate, "PCM_16", format=container)


def _make_track(sound: Sound, count: int) -> Floats:
    """Make (count, 5): three formants, the voicing and the noise for each frame of a phone."""
    first = np.array([*sound.formants, sound.voicing, sound.noise], np.float32)
    last = np.array([*(sound.glide or sound.formants), sound.voicing, sound.noise], np.float32)
    return first + (last - first) * (np.arange(count, dtype=np.float32)[:, None] / count)


def _render(track: Floats, manner: Manner, random: np.random.Generator) -> Floats:
    """Filter overlapping frames of the source in the frequency domain, all at once."""
    track = np.concatenate([track[:1], (track[:-1] + track[1:]) / 2, track[-1:]])
    count = len(track)
    progress = np.linspace(0, 1, count + 1)
    melody = 0.12 * np.sin(progress * count / 12 + random.uniform(0, 6)) - 0.15 * progress
    cycles = np.repeat(115 * 2 ** (manner.pitch + melody) / RATE, HOP).cumsum()
    pulses = (
        np.diff(cycles.astype(np.int32), prepend=0).astype(np.float32) * (RATE / 115 / 2**manner.pitch) ** 0.5
    )
    hiss, room = (random.random((2, len(pulses)), np.float32) - 0.5) * 12**0.5

    def cut_frames(signal: Floats) -> Floats:
        return np.lib.stride_tricks.sliding_window_view(signal, 2 * HOP)[::HOP]

    source = (cut_frames(pulses) * track[:, 3:4] + cut_frames(hiss) * track[:, 4:5]) * _WINDOW
    response = np.zeros((count, HOP + 1), np.float32)
    for formant, weight in zip((track[:, :3] * np.float32(2**manner.tract)).T, (1, 0.5, 0.25), strict=True):
        response += weight / (1 + ((_HERTZ - formant[:, None]) / (60 + 0.05 * formant[:, None])) ** 2)
    decibels = manner.level + manner.tilt * np.log2((_HERTZ + 100) / 800)
    response *= (0.08 * 10 ** (decibels / 20)).astype(np.float32)
    frames = np.fft.irfft(np.fft.rfft(source) * response) * _WINDOW
    samples = (frames[:-1, HOP:] + frames[1:, :HOP]).ravel()
    return np.asarray(samples + 2e-4 * room[: len(samples)], np.float32)


_WINDOW = np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP)).astype(np.float32)
_HERTZ = np.fft.rfftfreq(2 * HOP, 1 / RATE).astype(np.float32)


def write_demo_reference(folder: Path) -> None:
    """Write 48 neutral sentences with phone times, laid out like TIMIT. 12 of them are in the test part."""
    random = np.random.default_rng(1)
    for number in range(12):
        gender = "female" if number % 2 else "male"
        voice = draw_voice(gender, random)
        home = folder / ("train" if number < 9 else "test") / "dr1" / f"{gender[0]}sy{chr(97 + number)}0"
        for sentence in range(1, 5):
            speech = speak([PAUSE, *draw_words(7, random), PAUSE], voice, "neutral", random)
            save(home / f"sx{sentence}.wav", speech.samples)
            for suffix, text in format_timit_labels(speech).items():
                (home / f"sx{sentence}{suffix}").write_text(text)


def write_demo_emotions(folder: Path) -> None:
    """Write 120 sentences: five by each of six speakers in each of four emotions."""
    random = np.random.default_rng(2)
    rows = []
    for speaker, gender in SPEAKERS.items():
        voice = draw_voice(gender, random)
        for emotion in EMOTIONS:
            for take in range(1, 6):
                speech = speak([PAUSE, *draw_words(4, random), PAUSE], voice, emotion, random)
                name = f"{speaker}/{emotion}_{take}.wav"
                save(folder / name, speech.samples)
                rows.append([name, emotion, speaker, gender, speech.text])
    write_table(folder / "labels.csv", ["path", "emotion", "speaker", "gender", "text"], rows)


def write_demo_sequences(folder: Path) -> None:
    """Write 96 recordings by six speakers. Half hold one emotion, and the others two or three."""
    random = np.random.default_rng(3)
    manners = {"anger": "anger", "joy": "happiness", "neutral": "neutral", "sadness": "sadness"}
    names = list(manners)
    rows = []
    for speaker, gender in SPEAKERS.items():
        voice = draw_voice(gender, random)
        for take, length in enumerate([1] * 8 + [2] * 5 + [3] * 3):
            name, pieces, start = f"{speaker}/{take + 1:02}.wav", [], 0.0
            # Steps of 1 to 3 among four emotions never repeat one.
            for step in np.cumsum([take, *random.integers(1, 4, length - 1)]):
                emotion, words = names[step % 4], draw_words(4, random)
                if random.random() < 0.4:
                    words.insert(random.integers(1, 4), PAUSE)
                speech = speak([PAUSE, *words, PAUSE], voice, manners[emotion], random)
                end = start + len(speech.samples) / RATE
                rows.append([name, f"{start:.3f}", f"{end:.3f}", emotion, speaker, gender, speech.text])
                pieces.append(speech.samples)
                start = end
            save(folder / name, np.concatenate(pieces))
    write_table(folder / "labels.csv", ["path", "start", "end", "emotion", "speaker", "gender", "text"], rows)


def format_timit_labels(speech: Spoken) -> dict[str, str]:
    """Return the text of a sentence's label files, by suffix."""
    phones = [
        f"{round(start * RATE)} {round(end * RATE)} {'h#' if phone == PAUSE else phone}\n"
        for start, end, phone in speech.phones
    ]
    return {".phn": "".join(phones), ".txt": f"0 {len(speech.samples)} {speech.text}\n"}


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


SYNTHETIC: dict[str, Callable[[Path], None]] = {
    "demo_reference": write_demo_reference,
    "demo_emotions": write_demo_emotions,
    "demo_sequences": write_demo_sequences,
}
