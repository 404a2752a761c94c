"""A whole recipe, for each of the two experiments."""

from htkwrap.experiments.neutral.settings import NeutralRecipe
from htkwrap.experiments.sequence.settings import SequenceRecipe

Recipe = NeutralRecipe | SequenceRecipe
EXPERIMENTS: dict[str, type[Recipe]] = {"neutral_model": NeutralRecipe, "emotion_sequence": SequenceRecipe}
