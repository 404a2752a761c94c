"""HTK's macro files in text form, for the models that recipes can describe."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.errors import InputError
from htkwrap.formats.parameters import BASES, kind_code, kind_name
from htkwrap.models import Models

MAX_BYTES = 256 * 2**20
MAX_NUMBERS = 8_000_000  # means in a set of models
_TOKEN = re.compile(r"(<[^<>\s]*>|~[a-z])([^<~]*)")
_IGNORED = {"<NULLD>", "<DIAGC>", "<STREAMINFO>", "<GCONST>", "<BEGINHMM>", "<ENDHMM>", "~O"}


def write_macros(path: Path, models: Models) -> None:
    """Names must be safe for HTK. Nine digits bring a single-precision number back exactly."""
    path.write_text("\n".join(_lines(models)) + "\n", encoding="utf-8")


def _lines(models: Models) -> Iterator[str]:
    size, states, constants = len(models.floor), models.states, models.constants()
    yield f'~o\n<STREAMINFO> 1 {size}\n<VECSIZE> {size}<NULLD><{models.kind}><DIAGC>\n~v "varFloor1"'
    yield f"<VARIANCE> {size}\n{_numbers(models.floor)}"
    for m, name in enumerate(models.names):
        yield f'~h "{name}"\n<BEGINHMM>\n<NUMSTATES> {states + 2}'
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


def read_macros(path: Path) -> Models:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a macro file may have at most {MAX_BYTES >> 20} MB")
    try:
        with np.errstate(all="ignore"):
            return _parse(path.read_text("utf-8"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(
            f"{path}: not text. HHEd, run without -B, rewrites a binary macro file as text."
        ) from error
    except (ValueError, LookupError, OverflowError) as error:
        raise InputError(
            f"{path}: not a text macro file of like-shaped, "
            f"left-to-right HMMs with diagonal Gaussians ({error})"
        ) from error


def _parse(text: str) -> Models:
    names: list[str] = []
    transitions: list[Floats] = []
    weights: dict[tuple[int, int, int], float] = {}
    vectors: dict[str, dict[tuple[int, int, int], Floats]] = {"<MEAN>": {}, "<VARIANCE>": {}}
    kind, floor, size, components, state, component = "", None, 0, 1, 0, 0
    for token, rest in _TOKEN.findall(text):
        keyword, values, here = token.upper(), rest.split(), (len(names) - 1, state, component)
        if keyword == "~H":
            names.append(rest.strip().strip('"'))
        elif keyword == "<VECSIZE>":
            size = int(values[0])
        elif keyword == "<STATE>":
            state, component = int(values[0]) - 2, 0
        elif keyword == "<NUMMIXES>":
            components = max(components, int(values[0]))
        elif keyword == "<MIXTURE>":
            component = int(values[0]) - 1
            weights[len(names) - 1, state, component] = float(values[1])
        elif keyword == "<VARIANCE>" and not names:
            floor = np.array(values[1:], float).reshape(size)
        elif keyword in vectors:
            vectors[keyword][here] = np.array(values[1:], float).reshape(size)
        elif keyword == "<TRANSP>":
            transitions.append(np.array(values[1:], float).reshape(int(values[0]), int(values[0])))
        elif keyword[1:-1].partition("_")[0] in BASES:
            kind = kind_name(kind_code(keyword[1:-1]))
        elif keyword not in _IGNORED | {"<NUMSTATES>"} and (keyword != "~V" or names):
            raise ValueError(f"{token} is not supported")

    if not kind or not names or len(transitions) != len(names) or len(set(names)) != len(names):
        raise ValueError("expected a feature kind, and distinct models that each have transitions")
    exit_probabilities = np.array([np.diagonal(matrix, 1)[1:] for matrix in transitions])
    if not np.allclose(transitions, [transition_matrix(row) for row in exit_probabilities], atol=1e-4):
        raise ValueError("a state may only stay or move to the next")
    shape = (*exit_probabilities.shape, components)
    if not 0 < exit_probabilities.size * components * size <= MAX_NUMBERS:
        raise ValueError(f"a set of models has from 1 to {MAX_NUMBERS:,} means")
    weight = np.zeros(shape)
    means = np.zeros((*shape, size))
    variances = np.ones((*shape, size))
    for place, mean in vectors["<MEAN>"].items():
        if min(place) < 0:
            raise ValueError("a mean lies outside any state")
        weight[place], means[place], variances[place] = (
            weights.get(place, 1),
            mean,
            vectors["<VARIANCE>"][place],
        )
    models = Models(
        tuple(names),
        kind,
        weight,
        means,
        variances,
        exit_probabilities,
        np.zeros(size) if floor is None else floor.reshape(size),
    )
    if (
        not all(np.isfinite(values).all() for values in models.arrays().values())
        or models.variances.min() <= 0
    ):
        raise ValueError("numbers must be finite, and variances positive")
    if (
        not np.allclose(weight.sum(axis=2), 1, atol=0.01)
        or weight.min() < 0
        or not 0 < exit_probabilities.min() <= exit_probabilities.max() <= 1
    ):
        raise ValueError("a state's weights and its transitions must be probabilities")
    return models
