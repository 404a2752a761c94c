"""Edits models as HHEd's commands AT, RT, TI and MU do."""

from dataclasses import replace

import numpy as np

from htkwrap.core.arrays import Mask
from htkwrap.core.errors import InputError
from htkwrap.core.hmms import MOST_GAUSSIANS, Models
from htkwrap.htk.scripts import Edit


def apply_edit(models: Models, edit: Edit) -> Models:
    """Return the models after one command, or raise an `InputError` if it does not fit them."""
    if edit.needs_hhed:
        raise InputError(
            f"{edit.origin}: this {edit.command} needs HTK's own HHEd. The built-in engine does AT, RT, TI, "
            "and MU of whole mixtures. Run on HTK, or take the command out."
        )
    if edit.command in ("AT", "RT"):
        return _set_transition(models, edit)
    if edit.command == "MU":
        return _split_gaussians(models, edit)
    return _tie_transitions(models, edit) if edit.part == "transitions" else _tie_states(models, edit)


def _set_transition(models: Models, edit: Edit) -> Models:
    """Give one transition a probability, or with RT none. The others from its state share the rest."""
    first, second = map(int, edit.arguments[:2])
    probability = float(edit.arguments[2]) if edit.command == "AT" else 0.0
    if edit.command == "AT" and not 0 < probability < 1:
        raise InputError(f"{edit.origin}: AT needs a probability between 0 and 1, not {probability:g}.")
    chosen = [model for model, _ in edit.select_models(models.names)]
    transitions = models.transitions.astype(float)
    for model in np.flatnonzero(np.isin(models.transition_ties, models.transition_ties[chosen])):
        name, last = models.names[model], int(models.sizes[model]) + 2
        if not (1 <= first < last and 1 < second <= last):
            raise InputError(
                f"{edit.origin}: '{name}' can have no transition from {first} to {second}. Its states are "
                f"1, the entry, to {last}, the exit."
            )
        row, column = transitions[model, first - 1], -1 if second == last else second - 1
        row[column] = 0
        if not row.any():
            raise InputError(f"{edit.origin}: state {first} of '{name}' has no other transition than this.")
        row *= (1 - probability) / row.sum()
        row[column] = probability
    edited = replace(models, transitions=transitions)
    if (is_cut := edited.count_fewest_frames() > edited.sizes).any():
        raise InputError(f"{edit.origin}: this leaves no way through '{models.names[is_cut.argmax()]}'.")
    return edited


def _tie_transitions(models: Models, edit: Edit) -> Models:
    """Give the models one transition matrix, which starts as that of the last in the list."""
    chosen = [model for model, _ in edit.select_models(models.names)]
    if len(set(models.sizes[chosen])) > 1:
        raise InputError(f"{edit.origin}: only models with equally many states can share their transitions.")
    transitions, ties = models.transitions.copy(), models.transition_ties.copy()
    transitions[chosen], ties[chosen] = transitions[chosen[-1]], ties.max() + 1
    return replace(models, transitions=transitions, transition_ties=ties)


def _tie_states(models: Models, edit: Edit) -> Models:
    """Make one state of several, which starts as the broadest of them."""
    chosen = _select_states(models, edit)
    breadths = (models.compute_gconsts() * (models.weights > 0))[chosen].sum(axis=1)
    arrays = {name: getattr(models, name).copy() for name in ("weights", "means", "variances")}
    for values in arrays.values():
        values[chosen] = values[chosen][breadths.argmax()]
    return replace(
        models, **arrays, state_ties=np.where(chosen, models.state_ties.max() + 1, models.state_ties)
    )


def _split_gaussians(models: Models, edit: Edit) -> Models:
    """Raise the chosen states to so many Gaussians, or with a plus sign by so many."""
    chosen = np.isin(models.state_ties, models.state_ties[_select_states(models, edit)])
    counts = int(edit.arguments[0]) + (models.count_gaussians() if edit.arguments[0].startswith("+") else 0)
    if not 0 < np.max(counts * chosen) <= MOST_GAUSSIANS:
        raise InputError(f"{edit.origin}: a state has from 1 to {MOST_GAUSSIANS} Gaussians.")
    return models.split(counts * chosen)


def _select_states(models: Models, edit: Edit) -> Mask:
    """Mark the states that a command names, as (models, states). As in HHEd, a range may pass the last."""
    chosen, numbers = np.zeros(models.state_ties.shape, bool), np.arange(models.states) + 2
    for model, item in edit.select_models(models.names):
        chosen[model] |= np.isin(numbers, item.states) & (numbers < models.sizes[model] + 2)
    if not chosen.any():
        raise InputError(
            f"{edit.origin}: it names no state. Those with Gaussians are 2 to {models.states + 1}."
        )
    return chosen
