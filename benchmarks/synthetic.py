"""Synthetic speech of any size, so that no benchmark needs a corpus."""

import numpy as np
import soundfile
import soxr

from htkwrap.data.synthetic import (
    EMOTIONS,
    LEXICON,
    PAUSE,
    RATE,
    draw_voice,
    format_timit_labels,
    save,
    speak,
    write_table,
)

WORDS_A_SECOND = 3.3
DISTINCT = 400  # sentences; further files repeat them with fresh noise


def sentences(count, seconds, seed, emotions=("neutral",), speakers=10):
    random = np.random.default_rng(seed)
    voices = [draw_voice(("female", "male")[n % 2], random) for n in range(speakers)]
    words = max(1, round(WORDS_A_SECOND * seconds))
    pause = [PAUSE] * (seconds > 1)
    return (
        speak(
            [*pause, *random.choice([*LEXICON, *pause], words), *pause],
            voices[n % speakers],
            emotions[n // speakers % len(emotions)],
            random,
        )
        for n in range(count)
    )


def reference(folder, files):
    """In TIMIT's layout, with three seconds to a file as there."""
    spoken, random = list(sentences(min(files, DISTINCT), 3, 0)), np.random.default_rng(1)
    for n in range(files):
        speech, speaker = spoken[n % len(spoken)], "".join(chr(97 + n // 10 // 26**k % 26) for k in range(3))
        stem = folder / f"train/dr1/m{speaker}0/sx{n % 10 + 1}"
        save(
            stem.with_suffix(".wav"),
            speech.samples + 1e-4 * random.standard_normal(len(speech.samples), np.float32),
        )
        stem.with_suffix(".phn").write_text(format_timit_labels(speech)[".phn"])


def emotional(folder, files, speakers=10, seconds=3):
    """In four emotions, with a made-up rating of each."""
    emotions, rows = list(EMOTIONS), []
    for n, speech in enumerate(sentences(files, seconds, 2, emotions, speakers)):
        save(folder / f"{n}.wav", speech.samples)
        emotion = n // speakers % len(emotions)
        rows.append([f"{n}.wav", emotions[emotion], n % speakers, emotion + n % 7 / 7])
    write_table(folder / "labels.csv", ["path", "emotion", "speaker", "rating"], rows)


def long_recording(path, minutes, call=False):
    """48 kHz stereo, in the format of the path's suffix. A `call` has different speech in each channel."""
    speech = np.concatenate([each.samples for each in sentences(40, 3, 3, list(EMOTIONS))])
    left = soxr.resample(np.resize(speech, 60 * RATE), RATE, 48000).clip(-1, 1)
    minute = np.column_stack([left, 0.8 * np.roll(left, call * len(left) // 2)])
    with soundfile.SoundFile(path, "w", 48000, 2) as file:
        for _ in range(minutes):
            file.write(minute)
