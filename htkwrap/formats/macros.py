"""HTK's macro files as `Models`: HMMs of any topology, with diagonal Gaussian mixtures."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.errors import InputError, suggestion
from htkwrap.formats.files import Location, read_bytes, write_bytes
from htkwrap.formats.htk_strings import quoted
from htkwrap.formats.macro_definitions import Definition, Definitions
from htkwrap.hmms import Models

MAX_BYTES = 256 * 2**20
MAX_MODELS = 1000  # a network has an arc for each pair
MAX_STATES = 64  # in one model
_TRIPHONE = re.compile(r".+-.+\+.+")
MAX_NUMBERS = 8_000_000  # means in a set of models


def write_macros(path: Location, models: Models) -> None:
    """As text. Nine digits bring a single-precision number back exactly."""
    write_bytes(path, ("\n".join(_lines(models)) + "\n").encode())


def _lines(models: Models) -> Iterator[str]:
    size, sizes, constants = len(models.floor), models.sizes, models.constants()
    yield f"~o\n<STREAMINFO> 1 {size}\n<VECSIZE> {size}<NULLD><{models.kind}><DIAGC>"
    if models.floor.any():
        yield f'~v "varFloor1"\n<VARIANCE> {size}\n{_numbers(models.floor)}'

    def state(m: int, s: int) -> Iterator[str]:
        if models.components > 1:
            yield f"<NUMMIXES> {models.components}"
        for k in np.flatnonzero(models.weights[m, s]):
            if models.components > 1:
                yield f"<MIXTURE> {k + 1} {models.weights[m, s, k]:.8e}"
            yield f"<MEAN> {size}\n{_numbers(models.means[m, s, k])}"
            yield f"<VARIANCE> {size}\n{_numbers(models.variances[m, s, k])}"
            yield f"<GCONST> {constants[m, s, k]:.8e}"

    def transitions(m: int) -> Iterator[str]:
        yield f"<TRANSP> {sizes[m] + 2}"
        yield from map(_numbers, models.own_transitions(m))

    shared_transitions, shared_states = _shared(models.transition_ties), _shared(models.state_ties)
    for tie, (m,) in shared_transitions.items():
        yield from (f'~t "t{tie}"', *transitions(m))
    for tie, (m, s) in shared_states.items():
        yield from (f'~s "s{tie}"', *state(m, s))
    for m, name in enumerate(models.names):
        yield f"~h {quoted(name)}\n<BEGINHMM>\n<NUMSTATES> {sizes[m] + 2}"
        for s, tie in enumerate(models.state_ties[m, : sizes[m]].tolist()):
            yield f"<STATE> {s + 2}"
            yield from [f'~s "s{tie}"'] if tie in shared_states else state(m, s)
        tie = int(models.transition_ties[m])
        yield from [f'~t "t{tie}"'] if tie in shared_transitions else transitions(m)
        yield "<ENDHMM>"


def _shared(ties: Ints) -> dict[int, tuple[int, ...]]:
    """Those that occur more than once, each with its first place."""
    found = zip(*np.unique(ties, return_index=True, return_counts=True), strict=True)
    return {
        int(tie): tuple(map(int, np.unravel_index(first, ties.shape)))
        for tie, first, count in found
        if count > 1
    }


def _numbers(values: Floats) -> str:
    return " %.8e" * len(values) % tuple(values.tolist())


def read_macros(path: Location, *more: Location, only: Collection[str] | None = None) -> Models:
    """The models of one or more files, text or binary, such as `macros` and `hmmdefs`; or `only` some.

    States and transitions stay shared, and smaller parts are copied. A state with fewer Gaussians than
    others gets dead ones.
    """
    definitions, paths = Definitions(), [Path(each) for each in (path, *more)]
    with np.errstate(all="ignore"):
        for file in paths:
            if file.is_file() and file.stat().st_size > MAX_BYTES:
                raise InputError(f"{file}: a macro file may have at most {MAX_BYTES >> 20} MB")
            try:
                definitions.read(read_bytes(file), file.name)
            except ValueError as error:
                is_list = not re.search(rb"[~<]", read_bytes(file))
                hint = (
                    " A list of models is not needed, and one of tied triphones is not supported." * is_list
                )
                raise InputError(f"{file}: not a usable macro file: {error}.{hint}") from error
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
    elif sum(bool(_TRIPHONE.fullmatch(name)) for name in chosen) > len(chosen) / 2:
        raise ValueError(
            f"these are triphones, such as {max(chosen, key=len)}, and only monophones are supported."
        )
    if not 0 < len(chosen) <= MAX_MODELS:
        raise ValueError(f"it defines {len(chosen)} models (~h), and a set has from 1 to {MAX_MODELS}.")
    if not definitions.kind:
        raise ValueError("it names no kind of feature, such as <MFCC_0_D_A>. Give the file with ~o first.")
    if (states := max(len(each.states) for each in chosen.values())) > MAX_STATES:
        raise ValueError(f"a model has {states} states, and the limit is {MAX_STATES}.")

    mixtures = [mixture for each in chosen.values() for mixture in each.states]
    _, example = next(iter(mixtures[0].components.values()))
    components, size = max(mixture.size for mixture in mixtures), len(example.mean)
    if not 0 < len(chosen) * states * components * size <= MAX_NUMBERS:
        raise ValueError(f"a set of models has from 1 to {MAX_NUMBERS:,} means.")
    shape = (len(chosen), states, components, size)
    weights, means, variances = np.zeros(shape[:3]), np.zeros(shape), np.ones(shape)
    places = [(m, s) for m, each in enumerate(chosen.values()) for s in range(len(each.states))]
    state_ties, firsts = np.arange(len(chosen) * states).reshape(shape[:2]), dict[int, int]()
    for place, mixture in zip(places, mixtures, strict=True):
        state_ties[place] = firsts.setdefault(id(mixture), state_ties[place])
        for number, (weight, (mean, variance)) in mixture.components.items():
            if not len(mean) == len(variance) == size:
                raise ValueError(f"'{list(chosen)[place[0]]}' has a mean or variance not of size {size}.")
            if weight:
                here = (*place, number)
                weights[here], means[here], variances[here] = weight, mean, variance
    floor = definitions.macros.get(("~v", "varFloor1"), np.zeros(size))
    if len(floor) != size or not (np.isfinite(np.float32(floor)) & (floor >= 0)).all():
        raise ValueError(f"varFloor1 must be {size} numbers, none negative.")
    transitions = np.zeros((len(chosen), states + 2, states + 2))
    for matrix, each in zip(transitions, chosen.values(), strict=True):
        own = [*range(len(each.states) + 1), -1]
        matrix[np.ix_(own[:-1], own)] = each.transitions[:-1]  # nothing leaves the exit
    transition_ties = np.array(
        [firsts.setdefault(id(each.transitions), m) for m, each in enumerate(chosen.values())]
    )
    models = Models(
        tuple(chosen),
        definitions.kind,
        weights,
        means,
        variances,
        transitions,
        floor,
        state_ties,
        transition_ties,
    )
    _check(models, [len(each.states) for each in chosen.values()])
    return models


def _check(models: Models, sizes: Sequence[int]) -> None:
    shortest = models.shortest()
    for m, (name, size) in enumerate(zip(models.names, sizes, strict=True)):
        weights, means, variances, transitions = (
            models.weights[m, :size],
            models.means[m],
            models.variances[m],
            models.transitions[m],
        )
        if not (np.isfinite(means).all() and np.isfinite(variances).all() and variances.min() > 0):
            raise ValueError(f"'{name}' must have finite means, and positive variances.")
        if not (np.allclose(weights.sum(axis=1), 1, atol=0.01) and weights.min() >= 0):
            raise ValueError(f"the weights of each state of '{name}' must be probabilities that sum to 1.")
        are_probabilities = (
            np.allclose(transitions[: size + 1].sum(axis=1), 1, atol=0.01) and transitions.min() >= 0
        )
        if not are_probabilities or transitions[:, 0].any() or shortest[m] > size:
            raise ValueError(
                f"the transitions of '{name}' are not probabilities that lead from its entry to its exit."
            )
