"""The two kinds of recipe, and how each is planned and run."""

from htkwrap.core.errors import Findings
from htkwrap.core.settings import lower_case
from htkwrap.recipes.sequence import plan as sequence_plan
from htkwrap.recipes.sequence.plan import SequenceRecipe
from htkwrap.recipes.utterance import plan as utterance_plan
from htkwrap.recipes.utterance.settings import UtteranceRecipe

Recipe = UtteranceRecipe | SequenceRecipe
Plan = utterance_plan.UtterancePlan | sequence_plan.SequencePlan
SEQUENCES = "emotion_sequence"


def schema_of(experiment: object) -> type[Recipe]:
    return SequenceRecipe if lower_case(experiment) == SEQUENCES else UtteranceRecipe


def plan_of(recipe: Recipe, findings: Findings) -> Plan:
    """Its data and folds, checked before anything is trained."""
    if isinstance(recipe, SequenceRecipe):
        return sequence_plan.plan(recipe, findings)
    return utterance_plan.plan(recipe, findings)
