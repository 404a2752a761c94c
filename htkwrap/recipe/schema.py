"""A whole recipe is the settings of one of the experiments."""

from htkwrap.experiments.neutral.settings import NeutralRecipe
from htkwrap.experiments.sequence.settings import SequenceRecipe

Recipe = NeutralRecipe | SequenceRecipe
