"""The encoder's speed beside Transformers' own call, on one core and on EmoDB's files.

    python benchmarks/encoder.py DATA [MODEL]

Both sides are timed from samples to frames, in processor time, after their weights are loaded.
Ours includes filling an empty cache. It needs Linux.
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile

from htkwrap.features.encoder import Encoder
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import using
from htkwrap.runtime.workers import Workers

RATE = 16000
EVERY = 54  # Transformers gets one file in so many: it pads each to 30 s, so all cost the same


def processor_seconds():
    """Of this process and of its running children."""
    children = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children")).split()
    stats = [Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split() for child in children]
    return time.process_time() + sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf(
        "SC_CLK_TCK"
    )


def ours(model, files):
    encoder = Encoder(model=model)
    with TemporaryDirectory() as folder, using(cache=Cache(Path(folder)), workers=Workers(1)):
        encoder(files[0][::-1])
        started = processor_seconds()
        for _ in encoder.blocks(files, RATE):
            pass
        return processor_seconds() - started


def theirs(model, files):
    import torch
    from transformers import WhisperFeatureExtractor, WhisperModel

    torch.set_num_threads(1)
    extractor = WhisperFeatureExtractor.from_pretrained(model)
    encoder = WhisperModel.from_pretrained(model, dtype=torch.float32).encoder

    @torch.inference_mode()
    def call(samples):
        inputs = extractor(samples / 32768, sampling_rate=RATE, return_tensors="pt")
        encoder(inputs.input_features, output_hidden_states=True)

    call(files[0])
    started = time.process_time()
    for samples in files[::EVERY]:
        call(samples)
    return (time.process_time() - started) * len(files) / len(files[::EVERY])


def main(data, model="openai/whisper-small"):
    files = [soundfile.read(path, dtype="int16")[0] for path in sorted(Path(data, "emodb/wav").glob("*.wav"))]
    heard = sum(map(len, files)) / RATE
    fast, slow = ours(model, files), theirs(model, files)
    print(f"{model}, {len(files)} files, {heard:.0f} s. Times real time on one core:")
    print(f"htkwrap {heard / fast:.1f}, Transformers {heard / slow:.2f}; a ratio of {slow / fast:.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
