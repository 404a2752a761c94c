"""Reads and writes HTK's macro files, which hold HMMs as text or binary."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.errors import InputError, suggest
from htkwrap.core.hmms import Models
from htkwrap.formats.files import Location, read_bytes, write_bytes
from htkwrap.htk.parameters import decode_kind, encode_kind
from htkwrap.htk.strings import STRING, quote, unescape

# A binary keyword is a colon and one of these bytes, as HHEd -B writes them.
_CODES = {
    0: "BEGINHMM",
    2: "ENDHMM",
    3: "NUMMIXES",
    4: "NUMSTATES",
    5: "STREAMINFO",
    6: "VECSIZE",
    7: "NULLD",
    15: "STATE",
    17: "MIXTURE",
    20: "MEAN",
    21: "VARIANCE",
    24: "GCONST",
    27: "TRANSP",
}
_KEYWORD = re.compile(rb"\s*(?:<(?P<text>\w+)>|:(?P<code>.)|(?P<macro>~[A-Za-z])|(?P<end>\Z))", re.DOTALL)
_NAME = re.compile(rb"\s*" + STRING.encode(), re.VERBOSE)
_NUMBERS = re.compile(rb"[^<~:]*")

Part = TypeVar("Part")
_UNSUPPORTED = {
    **dict.fromkeys(["FULLC", "LLTC", "XFORMC", "INVDIAGC", "INVCOVAR", "LLTCOVAR"], "a covariance matrix"),
    **dict.fromkeys(["~i", "~c"], "a covariance matrix"),
    **dict.fromkeys(["POISSOND", "GAMMAD", "GEND", "DURATION", "~d"], "a model of duration"),
    **dict.fromkeys(["XFORM", "INPUTXFORM", "PARENTXFORM", "~x", "~j", "~a", "~b", "~r"], "a transform"),
    **dict.fromkeys(["DISCRETE", "DPROB"], "a discrete distribution"),
    "TMIX": "the compact form of tied mixtures",
}

MAX_BYTES = 256 * 2**20
MAX_MODELS = 1000  # a network has an arc for each pair
MAX_STATES = 64  # in one model
_TRIPHONE = re.compile(r".+-.+\+.+")
MAX_NUMBERS = 8_000_000  # means in a set of models


@dataclass
class Scanner:
    """Takes a macro file apart, one keyword at a time.

    It raises ValueError where the file is not as expected.
    """

    data: bytes
    position: int = 0
    keyword: str = ""  # the next one: in capitals, or a macro's type such as ~s, or nothing at the end
    _binary: bool = False
    _words: list[bytes] | None = None  # the text numbers of this keyword that are still unread

    def advance(self) -> None:
        """Move on to the next keyword."""
        if self._words:
            raise ValueError(f"<{self.keyword}> has more numbers than it announces")
        found = _KEYWORD.match(self.data, self.position)
        if not found:
            excerpt = self.data[self.position : self.position + 30].strip().decode(errors="replace")
            raise ValueError(f"expected a keyword in angle brackets, found {excerpt!r}")
        self.position, self._binary, self._words = found.end(), found["code"] is not None, None
        if self._binary:
            self.keyword = _CODES.get(found["code"][0], f"binary keyword {found['code'][0]}")
        else:
            self.keyword = ((found["text"] or b"").upper() or (found["macro"] or b"").lower()).decode()

    def read_name(self) -> str:
        found = _NAME.match(self.data, self.position)
        if not found:
            raise ValueError(f"{self.keyword} has no name")
        self.position = found.end()
        return unescape(found[str(found.lastgroup)].decode(errors="replace"))

    def read_integer(self) -> int:
        [value] = self._read_numbers(1, ">i2")
        if not (value >= 0 and value.is_integer()):
            raise ValueError(f"<{self.keyword}> needs a whole number, not {value}")
        return int(value)

    def read_floats(self, count: int) -> Floats:
        return self._read_numbers(count, ">f4")

    def _read_numbers(self, count: int, binary_type: str) -> Floats:
        if self._binary:
            size = np.dtype(binary_type).itemsize
            raw = self.data[self.position : self.position + count * size]
            self.position += len(raw)
            values = np.frombuffer(raw, binary_type, len(raw) // size).astype(float)
        else:
            if self._words is None and (text := _NUMBERS.match(self.data, self.position)):
                self.position, self._words = text.end(), text[0].split()
            words = self._words or []
            values, self._words = np.array(words[:count], float), words[count:]
        if len(values) < count:
            raise ValueError(f"<{self.keyword}> has fewer numbers than it announces")
        return values


class Gaussian(NamedTuple):
    mean: Floats
    variance: Floats


class Mixture(NamedTuple):
    """One state's Gaussians, as the file has them."""

    size: int
    components: dict[int, tuple[float, Gaussian]]  # with weights, by number from 0; dead ones are missing


class Definition(NamedTuple):
    """One HMM, as the file has it."""

    states: list[Mixture]
    transitions: Floats  # with the entry and exit states


class MacroParser:
    """Parses macro files, and collects what they define.

    A later file may use the macros of an earlier one.
    """

    def __init__(self) -> None:
        self.kind = ""
        self.macros: dict[tuple[str, str], Any] = {}  # by type and name

    def read(self, data: bytes, file_name: str) -> None:
        """Add one file's definitions, or raise ValueError for what cannot be read."""
        self.words = words = Scanner(data.removeprefix(b"\xef\xbb\xbf"))
        parts: dict[str, Callable[[], object]] = {
            "~h": self._read_model,
            "~s": self._read_state,
            "~m": self._read_gaussian,
            "~u": lambda: self._read_vector("MEAN"),
            "~v": lambda: self._read_vector("VARIANCE"),
            "~t": self._read_transitions,
        }
        words.advance()
        while macro := words.keyword:
            if macro == "~o":
                words.advance()
                self._read_options()
                continue
            if macro == "BEGINHMM":  # a model without a name is called after its file
                macro, name = "~h", file_name
            elif macro in parts:
                name = words.read_name()
                words.advance()
            else:
                raise self._make_error("a macro such as ~h")
            if (macro, name) in self.macros:
                raise ValueError(f'{macro} "{name}" is defined twice')
            try:
                self.macros[macro, name] = parts[macro]()
            except ValueError as error:
                raise ValueError(f'in {macro} "{name}", {error}') from error

    def _read_options(self) -> None:
        while True:
            keyword = self.words.keyword
            if keyword == "STREAMINFO":
                if (streams := self.words.read_integer()) != 1:
                    raise ValueError(f"it has {streams} streams, and only one is supported")
                self.words.read_integer()
            elif keyword == "VECSIZE":
                self.words.read_integer()
            elif keyword == "HMMSETID":
                self.words.read_name()
            elif kind := _parse_kind(keyword):
                if self.kind not in ("", kind):
                    raise ValueError(f"its features are both {self.kind} and {kind}")
                self.kind = kind
            elif keyword not in ("NULLD", "DIAGC"):
                return
            self.words.advance()

    def _read_model(self) -> Definition:
        self._expect("BEGINHMM")
        self.words.advance()
        self._read_options()
        count, states = self._read_integer("NUMSTATES"), {}
        while self.words.keyword == "STATE":
            number = self._read_integer("STATE")
            states[number] = self._read_or_look_up("~s", self._read_state)
        transitions = self._read_or_look_up("~t", self._read_transitions)
        if len(transitions) != count or not states or sorted(states) != list(range(2, count)):
            raise ValueError(f"the states and transitions do not fit <NUMSTATES> {count}")
        self._expect("ENDHMM")
        self.words.advance()
        return Definition([states[number] for number in sorted(states)], transitions)

    def _read_state(self) -> Mixture:
        size = self._read_integer("NUMMIXES") if self.words.keyword == "NUMMIXES" else 1
        if self.words.keyword == "SWEIGHTS" and self._read_vector("SWEIGHTS").tolist() != [1]:
            raise ValueError("stream weights are not supported")
        if self.words.keyword == "STREAM":
            self._read_integer("STREAM")
        if self.words.keyword != "MIXTURE":
            return Mixture(size, {0: (1.0, self._read_or_look_up("~m", self._read_gaussian))})
        components: dict[int, tuple[float, Gaussian]] = {}
        while self.words.keyword == "MIXTURE":
            number, [weight] = self.words.read_integer(), self.words.read_floats(1)
            if not 1 <= number <= size or number - 1 in components:
                raise ValueError(f"<MIXTURE> {number} does not fit <NUMMIXES> {size}")
            self.words.advance()
            components[number - 1] = weight, self._read_or_look_up("~m", self._read_gaussian)
        return Mixture(size, components)

    def _read_gaussian(self) -> Gaussian:
        if self.words.keyword == "RCLASS":
            self._read_integer("RCLASS")
        mean = self._read_or_look_up("~u", lambda: self._read_vector("MEAN"))
        variance = self._read_or_look_up("~v", lambda: self._read_vector("VARIANCE"))
        if self.words.keyword == "GCONST":  # it follows from the variances
            self.words.read_floats(1)
            self.words.advance()
        return Gaussian(mean, variance)

    def _read_transitions(self) -> Floats:
        self._expect("TRANSP")
        size = self.words.read_integer()
        matrix = self.words.read_floats(size * size).reshape(size, size)
        self.words.advance()
        return matrix

    def _read_vector(self, keyword: str) -> Floats:
        self._expect(keyword)
        vector = self.words.read_floats(self.words.read_integer())
        self.words.advance()
        return vector

    def _read_integer(self, keyword: str) -> int:
        self._expect(keyword)
        value = self.words.read_integer()
        self.words.advance()
        return value

    def _read_or_look_up(self, macro: str, written_out: Callable[[], Part]) -> Part:
        """Read a part that is written out here, or look it up if a macro names it."""
        if self.words.keyword != macro:
            return written_out()
        name = self.words.read_name()
        if (macro, name) not in self.macros:
            raise ValueError(f'{macro} "{name}" is not defined. If another file has it, give that one first')
        self.words.advance()
        part: Part = self.macros[macro, name]
        return part

    def _expect(self, keyword: str) -> None:
        if self.words.keyword != keyword:
            raise self._make_error(f"<{keyword}>")

    def _make_error(self, expected: str) -> ValueError:
        found = self.words.keyword
        if found in _UNSUPPORTED:
            return ValueError(f"{found} is {_UNSUPPORTED[found]}, which is not supported")
        if found.startswith("binary"):
            return ValueError(f"{found} is not supported. HHEd without -B rewrites the file as text")
        return ValueError(f"expected {expected}, found {found or 'the end of the file'}")


def _parse_kind(keyword: str) -> str:
    with suppress(InputError):
        return decode_kind(encode_kind(keyword))
    return ""


def write_macros(path: Location, models: Models) -> None:
    """Write HMMs as a macro file in text form. Reading it back gives exactly the same numbers.

    Args:
        path: The file to write.
        models: The HMMs, as `read_macros` gives them.

    >>> import numpy as np
    >>> from htkwrap import HMMSet, htk
    >>> frames = list(np.random.default_rng(0).normal(size=(6, 30, 2)))
    >>> HMMSet(states=3, mixtures=1).fit(frames, ["a", "b"] * 3).save("hmmdefs")
    >>> htk.write_macros("only_b", htk.read_macros("hmmdefs", only=["b"]))
    >>> htk.read_macros("only_b").names
    ('b',)
    """
    write_bytes(path, ("\n".join(_format_models(models)) + "\n").encode())


def _format_models(models: Models) -> Iterator[str]:
    size, sizes, constants = len(models.floor), models.sizes, models.compute_gconsts()
    yield f"~o\n<STREAMINFO> 1 {size}\n<VECSIZE> {size}<NULLD><{models.kind}><DIAGC>"
    if models.floor.any():
        yield f'~v "varFloor1"\n<VARIANCE> {size}\n{_format_numbers(models.floor)}'

    # A state with fewer Gaussians than others is written as such, since HHEd stops at several dead ones.
    slots = models.count_slots()
    slots = np.where(slots == slots.max(), models.components, slots)

    def format_state(m: int, s: int) -> Iterator[str]:
        is_mixture = models.components > 1 and (slots[m, s] > 1 or models.weights[m, s, 0] != 1)
        if is_mixture:
            yield f"<NUMMIXES> {max(slots[m, s], 2)}"
        for k in np.flatnonzero(models.weights[m, s]):
            if is_mixture:
                yield f"<MIXTURE> {k + 1} {models.weights[m, s, k]:.8e}"
            yield f"<MEAN> {size}\n{_format_numbers(models.means[m, s, k])}"
            yield f"<VARIANCE> {size}\n{_format_numbers(models.variances[m, s, k])}"
            yield f"<GCONST> {constants[m, s, k]:.8e}"

    def format_transitions(m: int) -> Iterator[str]:
        yield f"<TRANSP> {sizes[m] + 2}"
        yield from map(_format_numbers, models.get_transitions(m))

    shared_transitions, shared_states = _find_shared(models.transition_ties), _find_shared(models.state_ties)
    for tie, (m,) in shared_transitions.items():
        yield from (f'~t "t{tie}"', *format_transitions(m))
    for tie, (m, s) in shared_states.items():
        yield from (f'~s "s{tie}"', *format_state(m, s))
    for m, name in enumerate(models.names):
        yield f"~h {quote(name)}\n<BEGINHMM>\n<NUMSTATES> {sizes[m] + 2}"
        for s, tie in enumerate(models.state_ties[m, : sizes[m]].tolist()):
            yield f"<STATE> {s + 2}"
            yield from [f'~s "s{tie}"'] if tie in shared_states else format_state(m, s)
        tie = int(models.transition_ties[m])
        yield from [f'~t "t{tie}"'] if tie in shared_transitions else format_transitions(m)
        yield "<ENDHMM>"


def _find_shared(ties: Ints) -> dict[int, tuple[int, ...]]:
    """Find the ties that occur more than once, each with the index at which it first does."""
    found = zip(*np.unique(ties, return_index=True, return_counts=True), strict=True)
    return {
        int(tie): tuple(map(int, np.unravel_index(first, ties.shape)))
        for tie, first, count in found
        if count > 1
    }


def _format_numbers(values: Floats) -> str:
    """Print numbers with nine digits, which bring single precision back exactly."""
    return " %.8e" * len(values) % tuple(values.tolist())


def read_macros(path: Location, *more: Location, only: Collection[str] | None = None) -> Models:
    """Read HMMs from HTK's macro files, in text or binary form.

    States and transitions that the files share stay shared, and smaller parts are copied. A state with fewer
    Gaussians than others gets dead ones, of weight 0.

    Args:
        path: The first file, such as `macros`.
        more: Further files, such as `hmmdefs`, which may use the macros of earlier ones.
        only: The names of the models to keep. By default all are kept.

    Returns:
        The models, with their `names`, the `kind` of their features, and the arrays `weights`, `means`,
            `variances` and `transitions`. The means are (models, states, Gaussians, dimensions).

    >>> import numpy as np
    >>> from htkwrap import HMMSet, htk
    >>> frames = list(np.random.default_rng(0).normal(size=(6, 30, 2)))
    >>> HMMSet(states=3, mixtures=1).fit(frames, ["a", "b"] * 3).save("hmmdefs")
    >>> models = htk.read_macros("hmmdefs")
    >>> models.names, models.means.shape
    (('a', 'b'), (2, 3, 1, 2))
    """
    definitions, paths = MacroParser(), [Path(location) for location in (path, *more)]
    with np.errstate(all="ignore"):
        for file in paths:
            if file.is_file() and file.stat().st_size > MAX_BYTES:
                raise InputError(f"{file}: a macro file may have at most {MAX_BYTES >> 20} MB")
            try:
                definitions.read(read_bytes(file), file.name)
            except ValueError as error:
                is_list = not re.search(rb"[~<]", read_bytes(file))
                hint = " A list of models is not needed, and one of tied triphones is not supported."
                hint = hint if is_list else ""
                raise InputError(f"{file}: not a usable macro file: {error}.{hint}") from error
        try:
            return _assemble_models(definitions, [only] if isinstance(only, str) else only)
        except ValueError as error:
            raise InputError(f"{', '.join(map(str, paths))}: {error}") from error


def _assemble_models(definitions: MacroParser, only: Collection[str] | None) -> Models:
    """Turn parsed definitions into the arrays of `Models`, or raise ValueError if they do not fit."""
    chosen: dict[str, Definition] = {
        name: part for (macro, name), part in definitions.macros.items() if macro == "~h"
    }
    if only is not None:
        if missing := [name for name in only if name not in chosen]:
            raise ValueError(f"no model is called '{missing[0]}'. {suggest(missing[0], chosen)}")
        chosen = {name: chosen[name] for name in only}
    elif sum(bool(_TRIPHONE.fullmatch(name)) for name in chosen) > len(chosen) / 2:
        raise ValueError(
            f"these are triphones, such as {max(chosen, key=len)}, and only monophones are supported."
        )
    if not 0 < len(chosen) <= MAX_MODELS:
        raise ValueError(f"it defines {len(chosen)} models (~h), and a set has from 1 to {MAX_MODELS}.")
    if not definitions.kind:
        raise ValueError("it names no kind of feature, such as <MFCC_0_D_A>. Give the file with ~o first.")
    if (states := max(len(definition.states) for definition in chosen.values())) > MAX_STATES:
        raise ValueError(f"a model has {states} states, and the limit is {MAX_STATES}.")

    mixtures = [mixture for definition in chosen.values() for mixture in definition.states]
    _, example = next(iter(mixtures[0].components.values()))
    components, size = max(mixture.size for mixture in mixtures), len(example.mean)
    if not 0 < len(chosen) * states * components * size <= MAX_NUMBERS:
        raise ValueError(f"a set of models has from 1 to {MAX_NUMBERS:,} means.")
    shape = (len(chosen), states, components, size)
    weights, means, variances = np.zeros(shape[:3]), np.zeros(shape), np.ones(shape)
    positions = [
        (m, s) for m, definition in enumerate(chosen.values()) for s in range(len(definition.states))
    ]
    state_ties, firsts = np.arange(len(chosen) * states).reshape(shape[:2]), dict[int, int]()
    for position, mixture in zip(positions, mixtures, strict=True):
        state_ties[position] = firsts.setdefault(id(mixture), state_ties[position])
        for number, (weight, (mean, variance)) in mixture.components.items():
            if not len(mean) == len(variance) == size:
                raise ValueError(f"'{list(chosen)[position[0]]}' has a mean or variance not of size {size}.")
            if weight:
                here = (*position, number)
                weights[here], means[here], variances[here] = weight, mean, variance
    floor = definitions.macros.get(("~v", "varFloor1"), np.zeros(size))
    if len(floor) != size or not (np.isfinite(np.float32(floor)) & (floor >= 0)).all():
        raise ValueError(f"varFloor1 must be {size} numbers, none negative.")
    transitions = np.zeros((len(chosen), states + 2, states + 2))
    for matrix, definition in zip(transitions, chosen.values(), strict=True):
        own = [*range(len(definition.states) + 1), -1]
        matrix[np.ix_(own[:-1], own)] = definition.transitions[:-1]  # nothing leaves the exit
    transition_ties = np.array(
        [firsts.setdefault(id(definition.transitions), m) for m, definition in enumerate(chosen.values())]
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
    _check_parameters(models, [len(definition.states) for definition in chosen.values()])
    return models


def _check_parameters(models: Models, sizes: Sequence[int]) -> None:
    """Raise ValueError if any model's numbers are impossible. `sizes` counts each one's emitting states."""
    shortest = models.count_fewest_frames()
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
        has_no_path = shortest[m] > size
        if not are_probabilities or transitions[:, 0].any() or has_no_path:
            raise ValueError(
                f"the transitions of '{name}' are not probabilities that lead from its entry to its exit."
            )
