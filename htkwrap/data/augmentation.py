"""Makes altered copies of a dataset's items to train on, with noise, rooms, microphones, codecs and speed."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import numpy as np
import soundfile
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from htkwrap import audio
from htkwrap.audio import Clip
from htkwrap.audio.survey import survey_audio
from htkwrap.core.arrays import Floats, Ints, Samples
from htkwrap.core.errors import InputError
from htkwrap.core.settings import AnyCase, OneOrMore, Section
from htkwrap.core.timing import Span
from htkwrap.core.words import format_count, format_range
from htkwrap.data.dataset import Dataset
from htkwrap.data.effects import (
    Colour,
    add_noise,
    change_speed,
    codec,
    coloured_noise,
    microphone,
    reverberate,
    telephone,
)
from htkwrap.data.files import list_files
from htkwrap.data.utterance import Utterance
from htkwrap.runtime.cache import compute_digest, digest_sources
from htkwrap.runtime.context import get_runtime, map_with_progress


def _wrap_as_range(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value, value]


def _sort_range(value: tuple[float, float]) -> tuple[float, float]:
    return min(value), max(value)


def _parse_switch(value: object) -> object:
    """Take `true` for a section with its defaults, and `false` for none. A recipe gives both as text."""
    word = str(value).strip().lower()
    return {} if word in ("true", "yes", "on") else None if word in ("false", "no", "off") else value


# Each copy draws evenly between the two ends. One number stands for both.
Range, Ordered = BeforeValidator(_wrap_as_range), AfterValidator(_sort_range)
Switch = BeforeValidator(_parse_switch)
Decibels = Annotated[float, Field(ge=-20, le=80)]
Seconds = Annotated[float, Field(ge=0.05, le=5)]
Factor = Annotated[float, Field(ge=0.5, le=2)]
Kbits = Annotated[float, Field(ge=6, le=256)]


class Alteration(Section):
    """One way of altering audio."""

    share: float = Field(1.0, gt=0, le=1, description="The chance that a copy is altered in this way.")

    @abstractmethod
    def describe(self) -> str:
        """Say for the method section what a copy gets."""


class Additive(Alteration):
    """Noise that is added at some signal-to-noise ratio."""

    snr: Annotated[tuple[Decibels, Decibels], Range, Ordered] = Field(
        (5, 25), description="The lowest and highest ratio of the item's mean power to the noise's, in dB."
    )


class Noise(Additive):
    colours: Annotated[list[Annotated[Colour, AnyCase]], OneOrMore] = Field(
        ["white", "pink", "brown"], min_length=1, description="Each copy gets one of these."
    )

    def describe(self) -> str:
        return (
            f"synthetic noise ({', '.join(self.colours)}) at a signal-to-noise ratio of "
            f"{format_range(*self.snr)} dB"
        )


class Noises(Additive):
    folder: str = Field(min_length=1, description="Holds your recordings of noise, in subfolders too.")

    def describe(self) -> str:
        return (
            f"recorded noise from {Path(self.folder).name} at a signal-to-noise ratio of "
            f"{format_range(*self.snr)} dB"
        )


class Reverberation(Alteration):
    share: float = Field(0.5, gt=0, le=1, description="The chance that a copy is altered in this way.")
    rt60: Annotated[tuple[Seconds, Seconds], Range, Ordered] = Field(
        (0.2, 0.8), description="The shortest and longest time in which the echo falls by 60 dB, in seconds."
    )

    def describe(self) -> str:
        return f"a simulated room with an RT60 of {format_range(*self.rt60)} s"


class Microphone(Alteration):
    gain: float = Field(
        10, gt=0, le=30, description="The most by which an octave is raised or lowered, in dB."
    )

    def describe(self) -> str:
        return f"a microphone that raises or lowers each octave by up to {self.gain:g} dB"


class Codec(Alteration):
    share: float = Field(0.5, gt=0, le=1, description="The chance that a copy is altered in this way.")
    kbits: Annotated[tuple[Kbits, Kbits], Range, Ordered] = Field(
        (10, 32), description="The lowest and highest bit rate, in kbit a second."
    )

    def describe(self) -> str:
        return f"the Opus codec at {format_range(*self.kbits)} kbit/s"


class Telephone(Alteration):
    share: float = Field(0.5, gt=0, le=1, description="The chance that a copy is altered in this way.")

    def describe(self) -> str:
        return "the telephone band from 300 to 3400 Hz"


class Speed(Alteration):
    factor: Annotated[tuple[Factor, Factor], Range, Ordered] = Field(
        (0.9, 1.1), description="The slowest and fastest playback. Pitch changes with it."
    )

    def describe(self) -> str:
        return f"a speed of {format_range(*self.factor)} times its own"


class Augment(Section):
    """Altered copies of the training part. `true` in place of an alteration's keys takes their defaults."""

    copies: int = Field(1, ge=1, le=20, description="How many altered copies of each item are trained on.")
    speed: Annotated[Speed | None, Switch] = Field(None, description="Slower or faster playback.")
    reverberation: Annotated[Reverberation | None, Switch] = Field(None, description="A simulated room.")
    noise: Annotated[Noise | None, Switch] = Field(None, description="Synthetic noise.")
    noises: Noises | None = Field(
        None, description="Your own noises. Beside `noise`, a copy gets one kind or the other."
    )
    microphone: Annotated[Microphone | None, Switch] = Field(
        None, description="An uneven frequency response."
    )
    telephone: Annotated[Telephone | None, Switch] = Field(
        None, description="The band from 300 to 3400 Hz. The model then also accepts audio at 8 kHz."
    )

    codec: Annotated[Codec | None, Switch] = Field(None, description="Opus, as in a video call.")

    def describe(self) -> str:
        """Say for the method section which copies are trained on."""
        changes = [
            part.describe() + (f", with a chance of {part.share:g}" if part.share < 1 else "")
            for _, part in self
            if isinstance(part, Alteration)
        ]
        copies = format_count(self.copies, "altered copy", "altered copies")
        return (
            f"Training was augmented with {copies} of each item, and no copy was tested. A copy got "
            f"{'; '.join(changes)}."
        )

    @model_validator(mode="after")
    def _require_alteration(self) -> Self:
        if not any(isinstance(setting, Alteration) for _, setting in self):
            raise ValueError(f"name at least one of {', '.join(list(type(self).model_fields)[1:])}")
        return self


LEAST_SECONDS = 0.5  # a shorter item is not sped up, since its copy might be too short for a model
BATCH = 32


class NoiseFile(NamedTuple):
    """One of the user's recordings of noise, with the digest of its samples."""

    content: str
    seconds: float
    clip: Clip


def add_augmented_copies(data: Dataset, augment: Augment | None, seed: int = 0) -> tuple[Dataset, Ints]:
    """Return the items followed by their altered copies, and for each of these the position of its original.

    A copy has its original's labels and is related to it. What is done to it depends only on the original's
    samples, the settings and the seed. A test corpus gets no copies.
    """
    if not augment:
        return data, np.arange(len(data))
    noises = read_noise_files(augment, data.rate)
    copied = [
        (int(item), number) for number in range(augment.copies) for item in np.flatnonzero(~data.held_out)
    ]
    names = [f"{compute_digest([data.contents[item], number, seed])}.wav" for item, number in copied]
    sources = list(dict(zip(names, (data.speech.clips[item] for item, _ in copied), strict=True)).items())

    def render(folder: Path) -> None:
        def write(batch: Sequence[tuple[str, tuple[Clip, ...]]]) -> None:
            for name, clips in batch:
                random = np.random.default_rng(int(Path(name).stem, 16))
                samples = _alter(audio.load(clips, data.rate), data.rate, augment, noises, random)
                soundfile.write(folder / name, samples, data.rate, "PCM_16")

        map_with_progress(
            "Augmenting", write, [sources[first : first + BATCH] for first in range(0, len(sources), BATCH)]
        )

    settings = augment.model_dump(mode="json", exclude={"noises": {"folder"}})
    key = [data.rate, names, settings, [noise.content for noise in noises]]
    fingerprint = digest_sources("data/augmentation.py", "data/effects.py")
    folder = get_runtime().cache.step("augment", key, render, fingerprint)

    clips = [Clip(folder / name) for name in names]
    infos = survey_audio(clips, data.rate, get_runtime().cache, get_runtime().workers) if clips else []
    copies = []
    for (item, number), clip, info in zip(copied, clips, infos, strict=True):
        if info.problem:
            raise InputError(
                f"{data.utterances[item].origin}: its augmented copy is unusable: {info.problem}"
            )
        copies.append(
            _describe_copy(data.utterances[item], number, clip, float(info.samples / data.samples[item]))
        )
    originals = np.array([*range(len(data)), *(item for item, _ in copied)], np.int64)
    together = [*data.utterances, *copies], [*data.infos, *((info,) for info in infos)]
    return Dataset(*together, data.rate, (data, originals)), originals


def read_noise_files(augment: Augment, rate: int) -> list[NoiseFile]:
    """Find and check the user's noises, in an order that ignores their names.

    An unusable one is an InputError.
    """
    if not augment.noises:
        return []
    folder = Path(augment.noises.folder)
    paths = [file.path for file in list_files(folder) if file.is_audio] if folder.is_dir() else []
    if not paths:
        raise InputError(f"{folder}: augment.noises.folder should be a folder with audio files in it")
    infos = survey_audio([Clip(path) for path in paths], rate, get_runtime().cache, get_runtime().workers)
    if problems := [
        f"{path}: {info.problem}" for path, info in zip(paths, infos, strict=True) if info.problem
    ]:
        raise InputError(*problems)
    return sorted(
        NoiseFile(info.content, info.seconds, Clip(path, version=info.version))
        for path, info in zip(paths, infos, strict=True)
    )


def _alter(
    samples: Samples,
    rate: int,
    augment: Augment,
    noises: Sequence[NoiseFile],
    random: np.random.Generator,
) -> Samples:
    """Alter one copy in the order of the real world: speaker, room, noise, microphone and line."""
    additive = list(filter(None, [augment.noise, augment.noises]))
    others = [augment.speed, augment.reverberation, augment.microphone, augment.telephone, augment.codec]
    offered: list[Alteration] = list(filter(None, others))
    if additive:
        offered.append(additive[random.integers(len(additive))])
    chosen = [alteration for alteration in offered if random.random() < alteration.share]
    # A copy that nothing altered would only repeat its original.
    chosen = chosen or [offered[random.integers(len(offered))]]
    wave: Floats = samples.astype(np.float32)
    if augment.speed and augment.speed in chosen:
        fastest = max(1.0, len(wave) / rate / LEAST_SECONDS)
        wave = change_speed(wave, min(random.uniform(*augment.speed.factor), fastest))
    if augment.reverberation and augment.reverberation in chosen:
        wave = reverberate(wave, rate, random.uniform(*augment.reverberation.rt60), random)
    if augment.noise and augment.noise in chosen:
        colour = augment.noise.colours[random.integers(len(augment.noise.colours))]
        wave = add_noise(
            wave, coloured_noise(len(wave), rate, colour, random), random.uniform(*augment.noise.snr)
        )
    if augment.noises and augment.noises in chosen:
        file, seconds = noises[int(random.integers(len(noises)))], len(wave) / rate
        start = random.uniform(0, max(0, file.seconds - seconds))
        noise = audio.load([file.clip._replace(start=start, end=min(start + seconds, file.seconds))], rate)
        wave = add_noise(wave, noise.astype(np.float32), random.uniform(*augment.noises.snr))
    if augment.microphone and augment.microphone in chosen:
        wave = microphone(wave, rate, augment.microphone.gain, random)
    if augment.telephone and augment.telephone in chosen:
        wave = telephone(wave, rate)
    if augment.codec and augment.codec in chosen:
        wave = codec(wave, rate, random.uniform(*augment.codec.kbits))
    # Turned down where it would clip.
    return np.rint(wave / max(1, np.abs(wave).max() / (audio.FULL_SCALE - 1))).astype(np.int16)


def _describe_copy(original: Utterance, number: int, clip: Clip, stretch: float) -> Utterance:
    def scale(spans: Sequence[Span]) -> tuple[Span, ...]:
        return tuple(Span(start * stretch, end * stretch, label) for start, end, label in spans)

    return replace(
        original,
        id=f"{original.id}~{number + 1}",
        clips=(clip,),
        is_copy=True,
        phones=scale(original.phones),
        timeline=scale(original.timeline),
        speech=scale(original.speech),
        phrases=scale(original.phrases),
    )
