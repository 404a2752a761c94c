"""The encoder's speed beside Transformers' own call, on one core and on EmoDB's files.

    python benchmarks/encoder.py DATA [MODEL]

Both sides are timed from samples to frames, in processor time, after their weights are loaded.
Both compute the same layers of the unpadded audio, in each precision that Transformers has.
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
EVERY = 5  # one file in so many
LAYERS = 8  # as deep as the default goes in whisper-small


def processor_seconds():
    """Of this process and of its running children."""
    children = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children")).split()
    stats = [Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split() for child in children]
    return time.process_time() + sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf(
        "SC_CLK_TCK"
    )


def ours(model, files, precision):
    encoder = Encoder(model=model, layers=[LAYERS], precision=precision, device="cpu")
    with TemporaryDirectory() as folder, using(cache=Cache(Path(folder)), workers=Workers(1)):
        encoder(files[0][::-1])
        started = processor_seconds()
        for _ in encoder.blocks(files, RATE):
            pass
        return processor_seconds() - started


def theirs(model, files, precision):
    """Transformers' own modules, since its encoder's call takes nothing but 30 s."""
    import torch
    from transformers import WhisperFeatureExtractor, WhisperModel

    torch.set_num_threads(1)
    narrow = precision == "auto" and torch.cpu.get_capabilities().get("avx512_bf16")
    dtype, gelu = torch.bfloat16 if narrow else torch.float32, torch.nn.functional.gelu
    extractor = WhisperFeatureExtractor.from_pretrained(model)
    encoder = WhisperModel.from_pretrained(model, dtype=dtype).encoder

    @torch.inference_mode()
    def call(samples):
        inputs = extractor(samples / 32768, sampling_rate=RATE, padding="longest", return_tensors="pt")
        hidden = gelu(encoder.conv2(gelu(encoder.conv1(inputs.input_features.to(dtype))))).transpose(1, 2)
        hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
        for layer in encoder.layers[:LAYERS]:
            hidden = layer(hidden, None)

    call(files[0])
    started = time.process_time()
    for samples in files:
        call(samples)
    return time.process_time() - started


def main(data, model="openai/whisper-small"):
    paths = sorted(Path(data, "emodb/wav").glob("*.wav"))[::EVERY]
    files = [soundfile.read(path, dtype="int16")[0] for path in paths]
    heard = sum(map(len, files)) / RATE
    print(f"{model}, {len(files)} files, {heard:.0f} s. Times real time on one core:")
    for precision in ("float32", "auto", "int8"):
        peer = "" if precision == "int8" else f", Transformers {heard / theirs(model, files, precision):.1f}"
        print(f"{precision}: htkwrap {heard / ours(model, files, precision):.1f}{peer}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
