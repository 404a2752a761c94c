"""How much speech `--speakers` gives to the wrong person, and how long it takes.

    python benchmarks/speakers.py DATA [PART]...

The parts are `conversations`, `emotale` and `hour`. The score is pyannote.metrics' confusion: 0.25 s are
forgiven on each side of a boundary, overlap is left out, and one person's gaps under 0.5 s are closed.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import soxr
from scipy.optimize import linear_sum_assignment

import htkwrap
from htkwrap.audio import Clip, as_file
from htkwrap.recordings.diarisation import find_turns
from htkwrap.runtime.context import use_scratch_cache

DATA = Path(sys.argv[1])
RATE, STEP = 16000, 0.01


def mark_speakers(turns, times, longest_gap=0.0):
    """Return (times, people) of who speaks, and the boundaries of their turns."""
    names = sorted({name for _, _, name in turns})
    speaks, edges = np.zeros((len(times), len(names)), bool), []
    for column, name in enumerate(names):
        spans = []
        for start, end, _ in sorted(turn for turn in turns if turn[2] == name):
            if spans and start - spans[-1][1] < longest_gap:
                spans[-1][1] = max(end, spans[-1][1])
            else:
                spans.append([start, end])
        for start, end in spans:
            speaks[(times >= start) & (times < end), column] = True
            edges += [start, end]
    return speaks, np.sort(edges)


def score(samples, truth):
    """Return the seconds that went to the wrong person, those that went to nobody, and all."""
    with use_scratch_cache():
        found = [turn[:3] for turn in find_turns(Clip(as_file(samples, RATE, "talk")), 2)]
    times = np.arange(0, len(samples) / RATE, STEP)
    true, edges = mark_speakers(truth, times, 0.5)
    counts = (true.sum(axis=1) == 1) & (
        np.searchsorted(edges, times - 0.25) == np.searchsorted(edges, times + 0.25)
    )
    given = mark_speakers(found, times)[0][counts]
    together = true[counts].T.astype(float) @ given
    right, covered = together[linear_sum_assignment(-together)].sum(), given.any(axis=1).sum()
    return STEP * np.array([covered - right, counts.sum() - covered, counts.sum()])


def show(title, scores):
    wrong, missed, whole = np.sum(scores, axis=0)
    worst = max(score[0] / score[2] for score in scores)
    print(
        f"{title}: wrong person {wrong / whole:.1%} (at worst {worst:.0%}), missed {missed / whole:.1%}",
        flush=True,
    )


def read(file):
    samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(axis=1), rate, RATE).clip(-1, 1)


def read_turns(file):
    rows = map(str.split, file.with_suffix(".rttm").read_text().splitlines())
    return [(float(row[3]), float(row[3]) + float(row[4]), row[7]) for row in rows]


def conversations():
    for folder in sorted((DATA / "conversations").iterdir()):
        show(folder.name, [score(read(file), read_turns(file)) for file in sorted(folder.glob("*.opus"))])


def emotale():
    """Each speaker beside the next. They take turns of one to three clips, in random emotions."""
    files, random, scores = sorted((DATA / "emotale").rglob("*.opus")), np.random.default_rng(1), []
    speakers = sorted({file.name[3:6] for file in files})
    for pair in zip(speakers, [*speakers[1:], speakers[0]], strict=True):
        left = {
            name: list(random.permutation([file for file in files if file.name[3:6] == name]))[:24]
            for name in pair
        }
        waves, truth, now = [], [], 0.0
        while all(left.values()):
            for name in pair:
                for file in [left[name].pop() for _ in range(min(random.integers(1, 4), len(left[name])))]:
                    speech = htkwrap.detect_speech(wave := read(file), RATE)
                    wave = wave[int(speech[0, 0] * RATE) : int(speech[-1, 1] * RATE)] if len(speech) else wave
                    truth.append((now, now + len(wave) / RATE, name))
                    waves.append(np.pad(wave, (0, int(random.uniform(0.1, 0.5) * RATE))))
                    now += len(waves[-1]) / RATE
        scores.append(score(np.concatenate(waves), truth))
    show("EmoTale's speakers in pairs", scores)


def hour():
    """One call over and over, each time a little faster or slower."""
    file, waves, truth, now = DATA / "conversations/spokenwoz/MUL1423.opus", [], [], 0.0
    for pace in np.linspace(0.98, 1.02, 30):
        waves.append(soxr.resample(read(file), RATE, RATE * pace).clip(-1, 1))
        truth += [(now + pace * start, now + pace * end, name) for start, end, name in read_turns(file)]
        now += len(waves[-1]) / RATE
    with TemporaryDirectory() as folder:
        soundfile.write(audio := Path(folder, "hour.flac"), np.concatenate(waves), RATE)
        rows = "".join(f"{start},{end},{name}\n" for start, end, name in truth)
        (turns := Path(folder, "turns.csv")).write_text("start,end,speaker\n" + rows)
        for options in (["--turns", turns], ["--speakers", "2"]):
            command = ["predict", Path(__file__).parents[1] / "models/general", audio, *options]
            started, page = time.perf_counter(), ["--format", "html", "--out", Path(folder, "hour.html")]
            subprocess.run(
                [sys.executable, "-m", "htkwrap", *command, *page], check=True, capture_output=True
            )
            print(
                f"A page for {now / 60:.0f} minutes with {options[0]}: {time.perf_counter() - started:.0f} s"
            )


if __name__ == "__main__":
    for part in (conversations, emotale, hour):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part()
