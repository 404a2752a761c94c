"""Time and memory for two hours of 48 kHz stereo: `python benchmarks/long_audio.py SPEECH_FOLDER [wav|mp3]`.

The file is a minute of the folder's speech, repeated. Run it on Linux, where the peak is in kilobytes.
"""

import io
import resource
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import soundfile

from htkwrap import audio
from htkwrap.audio import Clip
from htkwrap.audio.speech import find_speech_in_batch
from htkwrap.audio.survey import survey_audio
from htkwrap.data.dataset import Dataset
from htkwrap.features.prosody import Prosody
from htkwrap.features.voice.contours import map_contours
from htkwrap.measures.voice import compute_statistics
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import get_runtime, using
from htkwrap.runtime.workers import Workers

RATE, SECONDS, REPEATS = 48000, 60, 119


def write(path, folder):
    spoken = [np.pad(audio.load([Clip(each)], RATE), RATE // 2) for each in sorted(folder.glob("*.wav"))[:40]]
    mono = np.concatenate(spoken)[: SECONDS * RATE] // 2
    stereo = np.column_stack([mono, np.roll(mono, 20) // 2])
    if path.suffix == ".wav":
        with soundfile.SoundFile(path, "w", RATE, 2) as file:
            for _ in range(REPEATS):
                file.write(stereo)
        return
    piece = io.BytesIO()
    with av.open(piece, "w", "mp3", options={"write_xing": "0"}) as container:
        stream = container.add_stream("libmp3lame", RATE, layout="stereo")
        frame = av.AudioFrame.from_ndarray(stereo.reshape(1, -1), "s16", "stereo")
        frame.rate = RATE
        container.mux(stream.encode(frame) + stream.encode(None))
    with path.open("wb") as file:
        file.writelines([piece.getvalue()] * REPEATS)


def timed(title, work):
    started = time.process_time()
    result = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{title}: {time.process_time() - started:.1f} CPU seconds, peak so far {peak} MB", flush=True)
    return result


def surveyed(clips):
    return Dataset.of_clips(clips, survey_audio(clips, 16000, get_runtime().cache, Workers()), 16000)


def main(folder, suffix="mp3"):
    with TemporaryDirectory() as scratch, using(cache=Cache(Path(scratch)), workers=Workers()):
        write(path := Path(scratch, f"long.{suffix}"), Path(folder))
        whole = timed("survey", lambda: surveyed([Clip(path)]))
        rows = timed(
            "survey of 2,000 rows", lambda: surveyed([Clip(path, 3.5 * n, 3.5 * n + 3) for n in range(2000)])
        )
        timed("loading them", lambda: [len(audio.load(clips, 16000)) for clips in rows.speech.clips])
        timed("finding speech", lambda: find_speech_in_batch(whole.speech))
        timed("prosody of the whole", lambda: Prosody().extract(whole.speech))
        spectral = partial(compute_statistics, "spectral")
        timed("contours and statistics of the whole", lambda: list(map_contours(whole.speech, spectral, "")))


if __name__ == "__main__":
    main(*sys.argv[1:])
