"""A dozen plain measures of a person's speech, each with its unit. No model has a say in them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from htkwrap.arrays import Floats
from htkwrap.audio import FULL_SCALE, Samples
from htkwrap.audio.mapping import per_utterance
from htkwrap.features.voice.contours import COLUMNS, Contours, voice_track
from htkwrap.features.voice.framing import centres
from htkwrap.features.voice.periods import SUMS, period_sums
from htkwrap.model.inputs import Input, dataset_of, stretches
from htkwrap.model.turns import Floor
from htkwrap.timing import Grid

MEASURES = (
    *("f0_median_hz", "f0_range_semitones", "f0_sd_semitones", "level_dbfs", "level_sd_db"),
    *(
        "speaking_rate_syllables_per_s",
        "articulation_rate_syllables_per_s",
        "pauses_per_minute",
        "pause_mean_s",
    ),
    *("voiced_percent", "jitter_percent", "shimmer_percent", "hnr_db"),
)
FRAME = ("time", "f0", "level", "nucleus", *SUMS)
SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 10.0  # seconds; a longer silence is a break in the talk
REACH = 10  # semitones from the median; beyond lie mostly creak, hiss and errors of an octave
RANGE = (0.05, 0.95)  # quantiles
PERIOD = Grid(16000).hop_seconds


def spoken_frames(recordings: Sequence[Input], rate: int, floor: Floor) -> pd.DataFrame:
    """A row for each 10 ms of their speech: its recording's `place`, FRAME, and `others_until` then."""
    pieces, grid = stretches(recordings, rate, whole_up_to=0), Grid(rate)
    pieces = [each for each in pieces if not each.info.problem and grid.count(each.info.samples)]
    speech = dataset_of(pieces, rate).speech
    parts = []
    for piece, frames in zip(
        pieces, per_utterance(speech, partial(_frames, grid=grid), "Measuring the voices"), strict=True
    ):
        times = frames[:, 0] + piece.clip.start
        others = [floor.others_until(piece, times + shift) for shift in (-PERIOD / 2, PERIOD / 2)]
        parts.append(
            np.c_[
                np.full(len(times), piece.place),
                times,
                frames[:, 1:],
                others[0],
                others[1] > others[0] + 1e-6,
            ]
        )
    names = ["place", *FRAME, "others_until", "overlapped"]
    table = pd.DataFrame(np.vstack([np.zeros((0, len(names))), *parts]), columns=names).astype({"place": int})
    # Timed rows of one file go on from each other, and whole files do not.
    sources = {each.place: each.file if each.is_timed else each.place for each in recordings}
    return table.assign(recording=pd.factorize(table["place"].map(sources))[0])


def _frames(samples: Samples, grid: Grid) -> Floats:
    track = voice_track(samples, grid)
    voice = Contours.trace(samples, grid, track)
    f0 = track[:, 0] * voice.voiced
    columns = [
        centres(len(f0), grid),
        f0,
        voice.values[:, COLUMNS["level"]],
        voice.nucleus,
        period_sums(samples, grid, f0),
    ]
    return np.asarray(np.column_stack(columns)[voice.speech])


def measures_of(frames: pd.DataFrame) -> dict[str, float]:
    """Of one voice's `spoken_frames`. While someone else speaks too, only the time counts."""
    if not len(frames):
        return dict.fromkeys(MEASURES, np.nan)
    pauses = _pauses(frames)
    clean = frames[frames["overlapped"] == 0]
    voiced, sums, syllables = clean[clean["f0"] > 0], clean[list(SUMS)].sum(), frames["nucleus"].sum()
    semitones = 12 * np.log2(voiced["f0"] / voiced["f0"].median())
    semitones = semitones[semitones.abs() < REACH]
    seconds = len(frames) * PERIOD + pauses[pauses < SHORTEST_PAUSE].sum()
    pauses = pauses[pauses >= SHORTEST_PAUSE]
    with np.errstate(all="ignore"):
        values = [
            voiced["f0"].median(),
            np.ptp(semitones.quantile(RANGE).to_numpy()),
            semitones.std(),
            10 * np.log10(np.float64((10 ** (clean["level"] / 10)).mean()) / FULL_SCALE**2),
            voiced["level"].std(),
            syllables / (seconds + pauses.sum()),
            syllables / seconds,
            60 * len(pauses) / (seconds + pauses.sum()),
            pauses.sum() / np.float64(len(pauses)),
            100 * (clean["f0"] > 0).mean(),
            100 * sums["period_change"] / sums["period"],
            100 * sums["amplitude_change"] / sums["amplitude"],
            sums["hnr"] / sums["periodic"],
        ]
    return dict(zip(MEASURES, map(float, values), strict=True))


def _pauses(frames: pd.DataFrame) -> Floats:
    """The silences between one frame and the next, in seconds, unless someone else spoke there."""
    ordered = frames.sort_values(["recording", "time"])
    steps = ordered[["recording", "time", "others_until"]].diff().to_numpy().T
    gaps = steps[1] - PERIOD
    return np.asarray(
        gaps[
            (steps[0] == 0) & (gaps > PERIOD / 2) & (gaps <= LONGEST_PAUSE) & (steps[2] < SHORTEST_PAUSE / 2)
        ]
    )
