"""HTK's macro files as `Models`: left-to-right HMMs of one length, with diagonal Gaussian mixtures."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.errors import InputError, suggestion
from htkwrap.formats.files import Location, read_bytes, write_bytes
from htkwrap.formats.htk_strings import quoted
from htkwrap.formats.macro_definitions import Definition, Definitions
from htkwrap.hmms import Models

MAX_BYTES = 256 * 2**20
MAX_MODELS = 1000  # a network has an arc for each pair
MAX_NUMBERS = 8_000_000  # means in a set of models


def write_macros(path: Location, models: Models) -> None:
    """As text. Nine digits bring a single-precision number back exactly."""
    write_bytes(path, ("\n".join(_lines(models)) + "\n").encode())


def _lines(models: Models) -> Iterator[str]:
    size, states, constants = len(models.floor), models.states, models.constants()
    yield f"~o\n<STREAMINFO> 1 {size}\n<VECSIZE> {size}<NULLD><{models.kind}><DIAGC>"
    if models.floor.any():
        yield f'~v "varFloor1"\n<VARIANCE> {size}\n{_numbers(models.floor)}'
    for m, name in enumerate(models.names):
        yield f"~h {quoted(name)}\n<BEGINHMM>\n<NUMSTATES> {states + 2}"
        for s in range(states):
            yield f"<STATE> {s + 2}"
            if models.components > 1:
                yield f"<NUMMIXES> {models.components}"
            for k in np.flatnonzero(models.weights[m, s]):
                if models.components > 1:
                    yield f"<MIXTURE> {k + 1} {models.weights[m, s, k]:.8e}"
                yield f"<MEAN> {size}\n{_numbers(models.means[m, s, k])}"
                yield f"<VARIANCE> {size}\n{_numbers(models.variances[m, s, k])}"
                yield f"<GCONST> {constants[m, s, k]:.8e}"
        yield f"<TRANSP> {states + 2}"
        yield from map(_numbers, transition_matrix(models.exit_probabilities[m]))
        yield "<ENDHMM>"


def _numbers(values: Floats) -> str:
    return " %.8e" * len(values) % tuple(values.tolist())


def transition_matrix(exit_probabilities: Floats) -> Floats:
    """With HTK's entry and exit states."""
    return np.asarray(np.diag([0, *(1 - exit_probabilities), 0]) + np.diag([1, *exit_probabilities], 1))


def read_macros(path: Location, *more: Location, only: Collection[str] | None = None) -> Models:
    """The models of one or more files, text or binary, such as `macros` and `hmmdefs`; or `only` some.

    Each model gets its own copy of what it shares. A state with fewer Gaussians than others gets dead ones.
    """
    definitions, paths = Definitions(), [Path(each) for each in (path, *more)]
    with np.errstate(all="ignore"):
        for file in paths:
            if file.is_file() and file.stat().st_size > MAX_BYTES:
                raise InputError(f"{file}: a macro file may have at most {MAX_BYTES >> 20} MB")
            try:
                definitions.read(read_bytes(file), file.name)
            except ValueError as error:
                raise InputError(f"{file}: not a usable macro file: {error}.") from error
        try:
            return _assembled(definitions, [only] if isinstance(only, str) else only)
        except ValueError as error:
            raise InputError(f"{', '.join(map(str, paths))}: {error}") from error


def _assembled(definitions: Definitions, only: Collection[str] | None) -> Models:
    chosen: dict[str, Definition] = {
        name: part for (macro, name), part in definitions.macros.items() if macro == "~h"
    }
    if only is not None:
        if missing := [name for name in only if name not in chosen]:
            raise ValueError(f"no model is called '{missing[0]}'. {suggestion(missing[0], chosen)}")
        chosen = {name: chosen[name] for name in only}
    if not 0 < len(chosen) <= MAX_MODELS:
        raise ValueError(f"it defines {len(chosen)} models (~h), and a set has from 1 to {MAX_MODELS}.")
    if not definitions.kind:
        raise ValueError("it names no kind of feature, such as <MFCC_0_D_A>. Give the file with ~o first.")
    [(states, _)] = Counter(len(each.states) for each in chosen.values()).most_common(1)
    exits = np.array([_exit_probabilities(name, each, states) for name, each in chosen.items()])

    mixtures = [mixture for each in chosen.values() for mixture in each.states]
    _, example = next(iter(mixtures[0].components.values()))
    components, size = max(mixture.size for mixture in mixtures), len(example.mean)
    if not 0 < len(mixtures) * components * size <= MAX_NUMBERS:
        raise ValueError(f"a set of models has from 1 to {MAX_NUMBERS:,} means.")
    shape = (len(chosen), states, components, size)
    weights, means, variances = np.zeros(shape[:3]), np.zeros(shape), np.ones(shape)
    for place, mixture in zip(np.ndindex(exits.shape), mixtures, strict=True):
        for number, (weight, (mean, variance)) in mixture.components.items():
            if not len(mean) == len(variance) == size:
                raise ValueError(f"'{list(chosen)[place[0]]}' has a mean or variance not of size {size}.")
            if weight:
                here = (*place, number)
                weights[here], means[here], variances[here] = weight, mean, variance
    floor = definitions.macros.get(("~v", "varFloor1"), np.zeros(size))
    if len(floor) != size or not (np.isfinite(np.float32(floor)) & (floor >= 0)).all():
        raise ValueError(f"varFloor1 must be {size} numbers, none negative.")
    return _checked(Models(tuple(chosen), definitions.kind, weights, means, variances, exits, floor))


def _exit_probabilities(name: str, definition: Definition, states: int) -> Floats:
    if len(definition.states) != states:
        raise ValueError(
            f"'{name}' has {len(definition.states)} emitting states where others have {states}, and all "
            "models of a set must have as many. Leave it out."
        )
    exits = np.diagonal(definition.transitions, 1)[1:]
    wrong = ~np.isclose(definition.transitions, transition_matrix(exits), atol=1e-4)
    skips = np.argwhere(wrong & ~np.eye(states + 2, dtype=bool) & ~np.eye(states + 2, k=1, dtype=bool)) + 1
    if len(skips):
        raise ValueError(
            f"'{name}' goes from state {skips[0, 0]} to {skips[0, 1]}, and a state may only stay or move to "
            "the next. Leave the model out, or remove the transition with HHEd's RT."
        )
    if wrong.any() or np.float32(exits.min()) <= 0 or exits.max() > 1:
        raise ValueError(f"the transitions of '{name}' are not probabilities that lead to its end.")
    return exits


def _checked(models: Models) -> Models:
    for name, weights, means, variances in zip(
        models.names, models.weights, models.means, models.variances, strict=True
    ):
        if not (np.isfinite(means).all() and np.isfinite(variances).all() and variances.min() > 0):
            raise ValueError(f"'{name}' must have finite means, and positive variances.")
        if not (np.allclose(weights.sum(axis=1), 1, atol=0.01) and weights.min() >= 0):
            raise ValueError(f"the weights of each state of '{name}' must be probabilities that sum to 1.")
    return models
