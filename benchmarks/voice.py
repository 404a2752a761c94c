"""Pitch and the summary against Praat, pauses against TIMIT's labels, and speaking rate against EmoDB's.

    python benchmarks/voice.py DATA

DATA holds `emodb`, `ravdess`, `librispeech`, `timit_sample` and `conversations`, whose folders have audio
with its turns as RTTM. Praat is compared where praat-parselmouth is installed.
"""

import sys
import time
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import htkwrap
from htkwrap.audio import FULL_SCALE, Clip, load, resample
from htkwrap.core.timing import Grid
from htkwrap.data.files import list_files
from htkwrap.features.voice.contours import Contours, mark_loud_frames, measure_levels
from htkwrap.features.voice.pitch import HIGHEST, LOWEST, find_frame_centres, track_pitch
from htkwrap.formats.label_files import read_rttm
from htkwrap.recordings.acoustics import REACH

GRID = Grid(16000)
PAUSES = ("h#", "pau")


def recordings(folder):
    return {file.path: load([Clip(file.path)], GRID.rate) for file in list_files(folder) if file.is_audio}


def praat_pitch(samples):
    """Praat's F0 at the frame nearest to each of ours, 0 where unvoiced."""
    import parselmouth

    sound = parselmouth.Sound(samples / FULL_SCALE, GRID.rate)
    pitch = sound.to_pitch_ac(GRID.period, pitch_floor=LOWEST, pitch_ceiling=HIGHEST)
    nearest = np.rint(
        (find_frame_centres(GRID.count_frames(len(samples)), GRID) - pitch.x1) / pitch.dx
    ).astype(int)
    return pitch.selected_array["frequency"].take(nearest, mode="clip")


def compare_pitch(folder):
    signals = list(recordings(folder).values())
    track_pitch(signals[0], GRID)  # loads the kernels
    began = time.process_time()
    ours = np.concatenate([track_pitch(samples, GRID)[0] for samples in signals])
    between = time.process_time()
    praat = np.concatenate([praat_pitch(samples) for samples in signals])
    ended = time.process_time()
    both = (ours > 0) & (praat > 0)
    ratio = ours[both] / praat[both]
    print(
        f"pitch, {folder.name}: voicing agrees in {np.mean((ours > 0) == (praat > 0)):.1%} of frames, "
        f"{np.mean(abs(ratio - 1) > 0.2):.2%} differ by over a fifth, "
        f"median difference {np.median(abs(1200 * np.log2(ratio))):.1f} cents; "
        f"{between - began:.1f} s against Praat's {ended - between:.1f} s"
    )


def praat_sounding(intensity, threshold=-25, shortest_sound=0.1):
    """The start and end of each stretch between silences of 0.25 s or more."""
    from parselmouth.praat import call

    grid = call(intensity, "To TextGrid (silences)", threshold, 0.25, shortest_sound, "silent", "sounding")
    return [
        (call(grid, "Get start time of interval", 1, n), call(grid, "Get end time of interval", 1, n))
        for n in range(1, call(grid, "Get number of intervals", 1) + 1)
        if call(grid, "Get label of interval", 1, n) == "sounding"
    ]


def praat_pauses(samples, turns):
    """Pauses a minute for each speaker: Praat's silences between their sounds, unless another speaks."""
    import parselmouth

    times = find_frame_centres(GRID.count_frames(len(samples)), GRID)

    def within(spans):
        return sum(((times >= start) & (times < end) for start, end, *_ in spans), 0 * times) > 0

    sounding = within(praat_sounding(parselmouth.Sound(samples / FULL_SCALE, GRID.rate).to_intensity()))
    rates = {}
    for speaker in {turn.label for turn in turns}:
        own = np.flatnonzero(sounding & within([turn for turn in turns if turn.label == speaker]))
        others = within([turn for turn in turns if turn.label != speaker]).cumsum() * GRID.period
        gaps = (np.diff(own) - 1) * GRID.period
        gaps = gaps[(gaps <= 10) & (np.diff(others[own]) < 0.125)]
        rates[speaker] = 60 * np.sum(gaps >= 0.25) / (len(own) * GRID.period + gaps.sum())
    return rates


def compare_conversations(folder):
    """One row for each person in each conversation."""
    with TemporaryDirectory() as run:
        htkwrap.run("demo", out=run, engine="builtin", settings={"augment": {"telephone": {"share": 0.5}}})
        model = htkwrap.Model.load(run)
    for corpus in sorted(filter(Path.is_dir, folder.iterdir())):
        people = []
        for path in sorted(corpus.glob("*.rttm")):
            turns = [turn for channels in read_rttm(path).values() for turn in channels["1"]]
            ours = model.summarise(path.with_suffix(".opus"), turns=path)[1].set_index("speaker")
            marked = pd.DataFrame(turns).eval("seconds = end - start").groupby("label")["seconds"].sum()
            praat = praat_pauses(load([Clip(path.with_suffix(".opus"))], GRID.rate), turns)
            people.append(ours.assign(marked=marked, praat=pd.Series(praat)))
        table = pd.concat(people).dropna(subset=["pauses_per_minute", "praat"])
        ours, praat = (
            np.average(table[name], weights=table["seconds"]) for name in ("pauses_per_minute", "praat")
        )
        print(
            f"{corpus.name}: {table['seconds'].sum() / table['marked'].sum():.1%} of marked time is used; "
            f"{ours:.1f} pauses a minute against Praat's {praat:.1f}"
        )


def praat_measures(samples):
    """With our range of pitch, and otherwise Praat's standard settings."""
    import parselmouth
    from parselmouth.praat import call

    sound = parselmouth.Sound(samples / FULL_SCALE, GRID.rate)
    pitch = sound.to_pitch_ac(GRID.period, pitch_floor=LOWEST, pitch_ceiling=HIGHEST)
    f0, pulses = (
        pitch.selected_array["frequency"],
        call(sound, "To PointProcess (periodic, cc)", LOWEST, HIGHEST),
    )
    semitones = 12 * np.log2(f0[f0 > 0] / np.median(f0[f0 > 0]))
    semitones = semitones[np.abs(semitones) < REACH]
    intensity, limits = sound.to_intensity(), (0, 0, 0.0001, 0.02, 1.3)
    # Level and voicing are taken over all that is audible, and pauses with the standard threshold.
    audible, intervals = praat_sounding(intensity, -35, 0.05), praat_sounding(intensity)
    levels = np.concatenate(
        [intensity.values[0][(intensity.xs() >= start) & (intensity.xs() <= end)] for start, end in audible]
    )
    return {
        "f0_median_hz": np.median(f0[f0 > 0]),
        "f0_range_semitones": np.ptp(np.quantile(semitones, [0.05, 0.95])),
        "f0_sd_semitones": semitones.std(ddof=1),
        "level_dbfs": 10 * np.log10(np.mean(10 ** (levels / 10)) * 2e-5**2),
        "level_sd_db": np.interp(pitch.xs()[f0 > 0], intensity.xs(), intensity.values[0]).std(),
        "pauses_per_minute": 60 * (len(intervals) - 1) / (intervals[-1][1] - intervals[0][0]),
        "pause_mean_s": np.mean([later[0] - earlier[1] for earlier, later in pairwise(intervals)] or np.nan),
        "voiced_percent": 100
        * np.count_nonzero(f0)
        * GRID.period
        / sum(end - start for start, end in audible),
        "jitter_percent": 100 * call(pulses, "Get jitter (local)", *limits),
        "shimmer_percent": 100 * call([sound, pulses], "Get shimmer (local)", *limits, 1.6),
        "hnr_db": call(sound.to_harmonicity_cc(minimum_pitch=LOWEST), "Get mean", 0, 0),
    }


def compare_summary(title, paths):
    """One row for each file."""
    with TemporaryDirectory() as run:
        htkwrap.run("demo", out=run, engine="builtin")
        ours = htkwrap.Model.load(run).summarise(paths)[1]
    praat = pd.DataFrame(praat_measures(load([Clip(path)], GRID.rate)) for path in paths)
    ours = ours[list(praat)]
    table = {
        "r": ours.corrwith(praat),
        "Praat's mean": praat.mean(),
        "mean difference": (ours - praat).mean(),
    }
    print(f"summary, {len(paths)} files of {title}:", pd.DataFrame(table).round(3), sep="\n")


def labelled_speech(path, length):
    """For each sample, whether the phone labels call it speech."""
    speech = np.zeros(length, bool)
    for start, end, phone in map(str.split, path.with_suffix(".phn").read_text().splitlines()):
        speech[int(start) : int(end)] = phone not in PAUSES
    return speech


def compare_pauses(folder):
    random = np.random.default_rng(0)
    clean = [(samples, labelled_speech(path, len(samples))) for path, samples in recordings(folder).items()]

    def noisy(snr):
        return [
            (x + random.normal(0, x[speech].std() / 10 ** (snr / 20), len(x)), speech) for x, speech in clean
        ]

    def padded(pairs):
        return [(np.pad(x, GRID.rate), np.pad(speech, GRID.rate)) for x, speech in pairs]

    signal, speech = map(np.concatenate, zip(*noisy(30), strict=True))
    conditions = {
        "as recorded": clean,
        "gain -20 dB": [(x / 10, speech) for x, speech in clean],
        "gain +12 dB": [(x * 4.0, speech) for x, speech in clean],
        **{f"white noise {snr} dB down": noisy(snr) for snr in (30, 20, 10, 5)},
        "noise 20 dB down, in digital silence": padded(noisy(20)),
        "one recording, fading by 30 dB": [(signal * np.geomspace(3, 0.1, len(signal)), speech)],
    }
    for name, pairs in conditions.items():
        masks = [mark_loud_frames(measure_levels(resample(x, GRID.rate, GRID.rate), GRID)) for x, _ in pairs]
        labels = [speech[GRID.window // 2 :: GRID.hop] for _, speech in pairs]
        found = np.concatenate(masks)
        truth = np.concatenate([speech[: len(mask)] for speech, mask in zip(labels, masks, strict=True)])
        print(
            f"pauses, {name}: {np.mean(found == truth):.1%} of frames right, "
            f"{found[truth].mean():.1%} of speech kept, {1 - found[~truth].mean():.1%} of silence removed"
        )


def labelled_syllables(path):
    """Their number and their total seconds. A bracket marks a pause, and the full stop the end."""
    rows = [line.split() for line in path.read_text("latin-1").splitlines() if line.strip()]
    spoken = np.array([any(map(str.isalpha, "".join(row[1:]))) for row in rows[:-1]], bool)
    return spoken.sum(), np.diff([float(row[0]) for row in rows])[spoken].sum()


def compare_rate(folder):
    rows = []
    for path, samples in recordings(folder).items():
        seconds = mark_loud_frames(measure_levels(samples, GRID)).sum() * GRID.period
        labelled = labelled_syllables(folder / "silb" / f"{path.stem}.silb")
        if labelled[0]:  # one file has no labels
            rows.append((Contours.trace(samples, GRID).nucleus.sum(), seconds, *labelled))
    found, seconds, true, true_seconds = np.transpose(rows)
    rate, true_rate = found / seconds, true / true_seconds
    print(
        f"syllables, {len(rows)} files: rate r = {np.corrcoef(rate, true_rate)[0, 1]:.3f}, "
        f"count r = {np.corrcoef(found, true)[0, 1]:.3f}; {found.sum() / seconds.sum():.2f} a second "
        f"against {true.sum() / true_seconds.sum():.2f} labelled"
    )


if __name__ == "__main__":
    data = Path(sys.argv[1])
    compare_pauses(data / "timit_sample")
    compare_rate(data / "emodb")
    if find_spec("parselmouth"):
        compare_conversations(data / "conversations")
        compare_pitch(data / "emodb")
        compare_pitch(data / "ravdess")
        compare_summary("EmoDB", sorted((data / "emodb").rglob("*.wav"))[::2])
        compare_summary(
            "LibriSpeech",
            sorted(file.path for file in list_files(data / "librispeech") if file.is_audio)[::2],
        )
