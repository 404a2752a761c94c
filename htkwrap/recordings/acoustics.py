"""Takes a dozen plain measures of a person's speech, each with its unit. No model has a say in them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from htkwrap.audio import FULL_SCALE, map_utterances
from htkwrap.core.arrays import Floats, Samples
from htkwrap.core.timing import Grid
from htkwrap.features.voice.contours import COLUMNS, Contours, track_voice
from htkwrap.features.voice.pitch import find_frame_centres
from htkwrap.features.voice.quality import SUMS, sum_periods
from htkwrap.recordings.inputs import Input, cut_into_stretches, make_dataset
from htkwrap.recordings.overlap import Overlap

MEASURES = (
    *("f0_median_hz", "f0_range_semitones", "f0_sd_semitones", "level_dbfs", "level_sd_db"),
    *("speaking_rate_syllables_per_s", "articulation_rate_syllables_per_s"),
    *("pauses_per_minute", "pause_mean_s"),
    *("voiced_percent", "jitter_percent", "shimmer_percent", "hnr_db"),
)
FRAME = ("time", "f0", "level", "nucleus", *SUMS)
PERIOD = Grid(16000).hop_seconds
REACH = 10  # semitones from the median; beyond lie mostly creak, hiss and errors of an octave
RANGE = (0.05, 0.95)  # quantiles

# Silence is found with Praat's standard settings, since those are what papers report.
# Its threshold is 25 dB below the loudest moment. A knock must not set ours, so we start just under that.
LOUDEST = 0.999  # the quantile of a person's levels, which lies about 1 dB below their maximum
SILENCE = 24  # dB below it
SHORTEST_SOUND = 0.1  # seconds
SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 10.0  # seconds; a longer silence is a break in the talk


def trace_speech(inputs: Sequence[Input], rate: int, overlap: Overlap) -> pd.DataFrame:
    """Make a row for each 10 ms of speech in which no other voice is heard.

    The columns are those of `FRAME`; the input's `position`; a number for its `recording`; and
    `others_until`, the seconds that others have spoken there so far.
    """
    grid = Grid(rate)
    stretches = cut_into_stretches(inputs, rate, whole_up_to=0)
    stretches = [part for part in stretches if not part.info.problem and grid.count_frames(part.info.samples)]
    speech = make_dataset(stretches, rate).speech
    traces = map_utterances(speech, partial(_trace_frames, grid=grid), "Measuring the voices")
    columns = [*FRAME, "position", "others_until"]
    blocks = [np.zeros((0, len(columns)))]
    for stretch, frames in zip(stretches, traces, strict=True):
        times = frames[:, 0] + stretch.clip.start
        edges = np.column_stack([times - PERIOD / 2, times + PERIOD / 2])
        is_alone = np.diff(overlap.count_others_until(stretch, edges, same_channel=True))[:, 0] < 1e-6
        positions = np.full(len(times), stretch.position)
        block = np.column_stack([times, frames[:, 1:], positions, overlap.count_others_until(stretch, times)])
        blocks.append(block[is_alone])
    table = pd.DataFrame(np.vstack(blocks), columns=columns).astype({"position": int})
    # Timed rows of one file go on from each other, and whole files do not.
    recordings = {part.position: part.file if part.is_timed else part.position for part in inputs}
    return table.assign(recording=pd.factorize(table["position"].map(recordings))[0])


def measure_voice(frames: pd.DataFrame) -> dict[str, float]:
    """Compute the `MEASURES` of one person's rows of `trace_speech`. One that cannot be taken is NaN."""
    voiced = frames[frames["f0"] > 0]
    semitones = 12 * np.log2(voiced["f0"] / voiced["f0"].median())
    semitones = semitones[semitones.abs() < REACH]
    sums = frames[list(SUMS)].sum()
    syllables = frames["nucleus"].sum()
    articulating, pauses = _time_speech(frames)
    speaking = articulating + pauses.sum()
    with np.errstate(all="ignore"):
        measures = {
            "f0_median_hz": voiced["f0"].median(),
            "f0_range_semitones": np.ptp(semitones.quantile(RANGE).to_numpy()),
            "f0_sd_semitones": semitones.std(),
            "level_dbfs": 10 * np.log10((10 ** (frames["level"] / 10)).mean() / FULL_SCALE**2),
            "level_sd_db": voiced["level"].std(),
            "speaking_rate_syllables_per_s": syllables / speaking,
            "articulation_rate_syllables_per_s": syllables / articulating,
            "pauses_per_minute": 60 * len(pauses) / speaking,
            "pause_mean_s": pauses.sum() / np.float64(len(pauses)),
            "voiced_percent": 100 * len(voiced) / len(frames),
            "jitter_percent": 100 * sums["period_change"] / sums["period"],
            "shimmer_percent": 100 * sums["amplitude_change"] / sums["amplitude"],
            "hnr_db": sums["hnr"] / sums["periodic"],
        }
    return {name: float(value) for name, value in measures.items()}


def _trace_frames(samples: Samples, grid: Grid) -> Floats:
    """Return the columns of `FRAME` for the frames that hold speech."""
    track = track_voice(samples, grid)
    voice = Contours.trace(samples, grid, track)
    f0 = track[:, 0] * voice.voiced
    columns = [
        find_frame_centres(len(f0), grid),
        f0,
        voice.values[:, COLUMNS["level"]],
        voice.nucleus,
        sum_periods(samples, grid, f0),
    ]
    return np.asarray(np.column_stack(columns)[voice.speech])


def _time_speech(frames: pd.DataFrame) -> tuple[float, Floats]:
    """Return the seconds of speech without its pauses, and the length of each pause.

    A silence in which someone else speaks is neither.
    """
    loud = frames[frames["level"] > frames["level"].quantile(LOUDEST) - SILENCE]
    loud = loud.sort_values(["recording", "time"])
    follows_on = (loud["recording"].diff() == 0) & (loud["time"].diff() < 1.5 * PERIOD)
    run_lengths = loud.groupby((~follows_on).cumsum())["time"].transform("size")
    sounding = loud[run_lengths * PERIOD >= SHORTEST_SOUND]
    if sounding.empty:
        return np.nan, np.zeros(0)
    steps = sounding[["recording", "time", "others_until"]].diff()
    gaps = steps["time"] - PERIOD
    is_own = (steps["recording"] == 0) & (steps["others_until"] < SHORTEST_PAUSE / 2)
    gaps = gaps[is_own & (gaps <= LONGEST_PAUSE)].to_numpy()
    return len(sounding) * PERIOD + gaps[gaps < SHORTEST_PAUSE].sum(), gaps[gaps >= SHORTEST_PAUSE]
