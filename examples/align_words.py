"""Aligns a recording with its words, by an aligner's HTK models, and writes a TextGrid beside it.

python examples/align_words.py MODELS DICTIONARY AUDIO "the words that were said" [RATE]

MODELS is a folder with `macros`, `hmmdefs` and `config`, such as the English models of Prosodylab or FAVE.
RATE is the sample rate that they were trained at: by default the config's SOURCERATE, or else 16000.
The audio may have any rate.
"""

import sys
from pathlib import Path

import soundfile

import htkwrap

folder, dictionary, audio = map(Path, sys.argv[1:4])
words = sys.argv[4]
models_rate = int(sys.argv[5]) if len(sys.argv) > 5 else None

hmms = htkwrap.HMMSet.load(folder / "macros", folder / "hmmdefs")
features = htkwrap.htk.read_config(folder / "config", hmms.kind, rate=models_rate)
samples, rate = soundfile.read(audio)

phones = hmms.align(features(samples, rate), words, dictionary=dictionary)
phones.save_textgrid(audio.with_suffix(".TextGrid"))
for start, end, word in phones.word_times():
    print(f"{start:.2f} {end:.2f} {word}")
