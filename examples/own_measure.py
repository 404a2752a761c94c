"""Your own measure and estimator, with intervals and a paired test: python own_measure.py data/emodb"""

import sys

import numpy as np
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import htkwrap


def roughness(samples, rate):
    """Any function of the samples, which run from -1 to 1."""
    crossings = np.mean(np.diff(np.signbit(samples)) != 0)
    return {"crossings": crossings * rate, "crest": np.abs(samples).max() / samples.std()}


data = htkwrap.load("emodb", sys.argv[1])
mine = htkwrap.FunctionMeasure(roughness, version=1)
both = make_union(mine, htkwrap.VoiceStatistics(["prosodic"]))

alone, together = (
    htkwrap.cross_validate(make_pipeline(measures, StandardScaler(), SVC(class_weight="balanced")), data)
    for measures in (mine, both)
)
print(alone, together, sep="\n")
print(alone.compare(together))
