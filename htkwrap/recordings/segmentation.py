"""Runs pyannote's segmentation model, which tells up to three voices apart within ten seconds of audio."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from htkwrap.core.arrays import Floats, Samples
from htkwrap.core.errors import InputError
from htkwrap.features.encoders.checkpoint import fetch_file
from htkwrap.runtime.context import get_runtime

MODEL, FILE = "onnx-community/pyannote-segmentation-3.0", "onnx/model.onnx"
REVISION = "733a93b6473d019a773298e08cefa686894b1854"
RATE, WINDOW = 16000, 160_000  # Hz; samples
FRAME, FRAMES = 270, 589  # samples between frames; frames in a window
FIRST_FRAME = 360  # the sample at which the first frame's own stretch begins
VOICES = 3
# Which voices speak in each of the model's classes: none, one of the three, or two of them.
CLASSES = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)
BATCH = 4
QUIETEST_PEAK = 300  # in samples: the most that a window is amplified is 40 dB


def segment_windows(get_window: Callable[[int], Samples], count: int, title: str) -> Floats:
    """Compute the probabilities of the `CLASSES` in so many windows, as (windows, FRAMES, classes).

    `get_window` gives the samples of one, which may be fewer than `WINDOW`. A voice's number holds only
    within its window.
    """

    def segment_batch(first: int) -> Floats:
        waves = np.zeros((min(BATCH, count - first), 1, WINDOW), np.float32)
        for wave, samples in zip(waves, map(get_window, range(first, count)), strict=False):
            wave[0, : len(samples)] = samples
        # The model misses very quiet speech, so each window is brought to full scale.
        waves /= np.abs(waves).max(axis=2, keepdims=True).clip(min=QUIETEST_PEAK)
        return np.exp(session.run(None, {"input_values": waves})[0])  # type: ignore[no-any-return]

    session, runtime, batches = open_segmentation_model(), get_runtime(), []
    with runtime.progress.task(title, count) as advance:
        for batch in runtime.workers.local.map(segment_batch, range(0, count, BATCH)):
            batches.append(batch)
            advance(len(batch))
    return np.concatenate(batches)


@cache
def open_segmentation_model() -> Any:
    """Open the model, which is downloaded on first use."""
    if not (find_spec("onnxruntime") and find_spec("huggingface_hub")):
        raise InputError(
            '--speakers needs the extra `speakers`: pip install ".[speakers]" in the htkwrap folder.'
        )
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the workers use the cores
    return onnxruntime.InferenceSession(
        str(fetch_file(MODEL, FILE, REVISION)), options, ["CPUExecutionProvider"]
    )
