"""HTK's definition language, parsed into one definition for each model. Shared parts are resolved."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from htkwrap.arrays import Floats
from htkwrap.errors import InputError
from htkwrap.formats.macro_syntax import Scanner
from htkwrap.formats.parameters import kind_code, kind_name

Part = TypeVar("Part")
_UNSUPPORTED = {
    **dict.fromkeys(["FULLC", "LLTC", "XFORMC", "INVDIAGC", "INVCOVAR", "LLTCOVAR"], "a covariance matrix"),
    **dict.fromkeys(["~i", "~c"], "a covariance matrix"),
    **dict.fromkeys(["POISSOND", "GAMMAD", "GEND", "DURATION", "~d"], "a model of duration"),
    **dict.fromkeys(["XFORM", "INPUTXFORM", "PARENTXFORM", "~x", "~j", "~a", "~b", "~r"], "a transform"),
    **dict.fromkeys(["DISCRETE", "DPROB"], "a discrete distribution"),
    "TMIX": "the compact form of tied mixtures",
}


class Gaussian(NamedTuple):
    mean: Floats
    variance: Floats


class Mixture(NamedTuple):
    size: int
    components: dict[int, tuple[float, Gaussian]]  # with weights, by number from 0; dead ones are missing


class Definition(NamedTuple):
    states: list[Mixture]
    transitions: Floats  # with the entry and exit states


class Definitions:
    """What some files define. A later file may use the macros of an earlier one."""

    def __init__(self) -> None:
        self.kind = ""
        self.macros: dict[tuple[str, str], Any] = {}  # by type and name

    def read(self, data: bytes, file_name: str) -> None:
        """Raises ValueError for what cannot be read."""
        self.words = words = Scanner(data.removeprefix(b"\xef\xbb\xbf"))
        parts: dict[str, Callable[[], object]] = {
            "~h": self._model,
            "~s": self._state,
            "~m": self._gaussian,
            "~u": lambda: self._vector("MEAN"),
            "~v": lambda: self._vector("VARIANCE"),
            "~t": self._transitions,
        }
        words.advance()
        while macro := words.keyword:
            if macro == "~o":
                words.advance()
                self._options()
                continue
            if macro == "BEGINHMM":  # a model without a name is called after its file
                macro, name = "~h", file_name
            elif macro in parts:
                name = words.name()
                words.advance()
            else:
                raise self._unexpected("a macro such as ~h")
            if (macro, name) in self.macros:
                raise ValueError(f'{macro} "{name}" is defined twice')
            try:
                self.macros[macro, name] = parts[macro]()
            except ValueError as error:
                raise ValueError(f'in {macro} "{name}", {error}') from error

    def _options(self) -> None:
        while True:
            keyword = self.words.keyword
            if keyword == "STREAMINFO":
                if (streams := self.words.integer()) != 1:
                    raise ValueError(f"it has {streams} streams, and only one is supported")
                self.words.integer()
            elif keyword == "VECSIZE":
                self.words.integer()
            elif keyword == "HMMSETID":
                self.words.name()
            elif kind := _as_kind(keyword):
                if self.kind not in ("", kind):
                    raise ValueError(f"its features are both {self.kind} and {kind}")
                self.kind = kind
            elif keyword not in ("NULLD", "DIAGC"):
                return
            self.words.advance()

    def _model(self) -> Definition:
        self._expect("BEGINHMM")
        self.words.advance()
        self._options()
        count, states = self._integer("NUMSTATES"), {}
        while self.words.keyword == "STATE":
            number = self._integer("STATE")
            states[number] = self._shared("~s", self._state)
        transitions = self._shared("~t", self._transitions)
        if len(transitions) != count or not states or sorted(states) != list(range(2, count)):
            raise ValueError(f"the states and transitions do not fit <NUMSTATES> {count}")
        self._expect("ENDHMM")
        self.words.advance()
        return Definition([states[number] for number in sorted(states)], transitions)

    def _state(self) -> Mixture:
        size = self._integer("NUMMIXES") if self.words.keyword == "NUMMIXES" else 1
        if self.words.keyword == "SWEIGHTS" and self._vector("SWEIGHTS").tolist() != [1]:
            raise ValueError("stream weights are not supported")
        if self.words.keyword == "STREAM":
            self._integer("STREAM")
        if self.words.keyword != "MIXTURE":
            return Mixture(size, {0: (1.0, self._shared("~m", self._gaussian))})
        components: dict[int, tuple[float, Gaussian]] = {}
        while self.words.keyword == "MIXTURE":
            number, [weight] = self.words.integer(), self.words.floats(1)
            if not 1 <= number <= size or number - 1 in components:
                raise ValueError(f"<MIXTURE> {number} does not fit <NUMMIXES> {size}")
            self.words.advance()
            components[number - 1] = weight, self._shared("~m", self._gaussian)
        return Mixture(size, components)

    def _gaussian(self) -> Gaussian:
        if self.words.keyword == "RCLASS":
            self._integer("RCLASS")
        mean = self._shared("~u", lambda: self._vector("MEAN"))
        variance = self._shared("~v", lambda: self._vector("VARIANCE"))
        if self.words.keyword == "GCONST":  # it follows from the variances
            self.words.floats(1)
            self.words.advance()
        return Gaussian(mean, variance)

    def _transitions(self) -> Floats:
        self._expect("TRANSP")
        size = self.words.integer()
        matrix = self.words.floats(size * size).reshape(size, size)
        self.words.advance()
        return matrix

    def _vector(self, keyword: str) -> Floats:
        self._expect(keyword)
        vector = self.words.floats(self.words.integer())
        self.words.advance()
        return vector

    def _integer(self, keyword: str) -> int:
        self._expect(keyword)
        value = self.words.integer()
        self.words.advance()
        return value

    def _shared(self, macro: str, written_out: Callable[[], Part]) -> Part:
        """A part, whether it stands here or is named."""
        if self.words.keyword != macro:
            return written_out()
        name = self.words.name()
        if (macro, name) not in self.macros:
            raise ValueError(f'{macro} "{name}" is not defined. If another file has it, give that one first')
        self.words.advance()
        part: Part = self.macros[macro, name]
        return part

    def _expect(self, keyword: str) -> None:
        if self.words.keyword != keyword:
            raise self._unexpected(f"<{keyword}>")

    def _unexpected(self, expected: str) -> ValueError:
        found = self.words.keyword
        if found in _UNSUPPORTED:
            return ValueError(f"{found} is {_UNSUPPORTED[found]}, which is not supported")
        if found.startswith("binary"):
            return ValueError(f"{found} is not supported. HHEd without -B rewrites the file as text")
        return ValueError(f"expected {expected}, found {found or 'the end of the file'}")


def _as_kind(keyword: str) -> str:
    with suppress(InputError):
        return kind_name(kind_code(keyword))
    return ""
