"""Adapts HTK's models to some parameter files, decodes them, and writes the results for HTK's tools.

Usage: python examples/htk_files.py MODELS LABELS.mlf OUT FEATURES...
"""

import sys
from pathlib import Path

from htkwrap import HMMSet, htk

models, labels, out, *features = map(Path, sys.argv[1:])
hmms = HMMSet.load(models)  # text or binary, with or without shared parts
files = [htk.read_parameters(path) for path in features]
frames = [file.frames for file in files]
master = htk.read_mlf(labels)
transcripts = [[label.name for label in master[path.stem]] for path in features]

adapted = hmms.adapt(frames, transcripts, tau=10)
for title, each in (("Before", hmms), ("After", adapted)):
    score = sum(segment.score for aligned in each.align(frames, transcripts) for segment in aligned)
    print(f"{title} adaptation: {score / sum(map(len, frames)):.2f} log likelihood per frame")

out.mkdir(parents=True, exist_ok=True)
adapted.save(out / "adapted.mmf")
recognised = {
    path.stem: htk.segments_to_labels(adapted.decode(file.frames, penalty=-20), file.period)
    for path, file in zip(features, files, strict=True)
}
htk.write_mlf(out / "recognised.mlf", recognised, extension="rec")
