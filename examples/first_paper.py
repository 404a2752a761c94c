"""Busso, Lee and Narayanan's method in library calls: python first_paper.py data/timit_sample data/emodb"""

import sys

import numpy as np
from sklearn.pipeline import make_pipeline

import htkwrap
from htkwrap import Fbank, NeutralModel, ProductOfExperts

reference = htkwrap.load("timit", sys.argv[1])
emotional = htkwrap.load("emodb", sys.argv[2], emotions=["anger", "happiness", "neutral", "sadness"])

# HMMs of neutral speech score each utterance by phone class, and one LDA for each class has a vote.
scores = NeutralModel(reference, Fbank(channels=13), level="neutral_rms", missing="nan")
model = make_pipeline(scores, ProductOfExperts("lda"))

print("Four emotions, one speaker out:")
print(htkwrap.cross_validate(model, emotional, split="speaker"))

print("Neutral or emotional:")
binary = np.where(emotional["emotion"] == "neutral", "neutral", "emotional")
print(htkwrap.cross_validate(model, emotional, binary, split="speaker"))
