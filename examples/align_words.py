"""Aligns a recording with its words, by an aligner's HTK models, and writes a TextGrid beside it.

python examples/align_words.py MODELS DICTIONARY AUDIO "the words that were said"

MODELS is a folder with `macros`, `hmmdefs` and `config`, such as the English models of Prosodylab or FAVE.
"""

import sys
from pathlib import Path

import soundfile

import htkwrap

folder, dictionary, audio = map(Path, sys.argv[1:4])
hmms = htkwrap.HMMSet.load(folder / "macros", folder / "hmmdefs")
features = htkwrap.htk.read_config(folder / "config")

phones = hmms.align(features(*soundfile.read(audio)), sys.argv[4], dictionary=dictionary)
phones.save_textgrid(audio.with_suffix(".TextGrid"), hop=features.hop)
for start, stop, word in phones.words:
    print(f"{start * features.hop:.2f} {stop * features.hop:.2f} {word}")
