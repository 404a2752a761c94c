"""HTK's definition language, parsed into one definition for each model. A shared part is one object."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.errors import InputError
from htkwrap.formats.htk_strings import STRING, unescaped
from htkwrap.formats.parameters import kind_code, kind_name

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


@dataclass
class Scanner:
    """Raises ValueError where the file is not as expected."""

    data: bytes
    position: int = 0
    keyword: str = ""  # the next one: in capitals, or a macro's type such as ~s, or nothing at the end
    _binary: bool = False
    _words: list[bytes] | None = None  # the text numbers of this keyword that are still unread

    def advance(self) -> None:
        """To the next keyword."""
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

    def name(self) -> str:
        found = _NAME.match(self.data, self.position)
        if not found:
            raise ValueError(f"{self.keyword} has no name")
        self.position = found.end()
        return unescaped(found[str(found.lastgroup)].decode(errors="replace"))

    def integer(self) -> int:
        [value] = self._numbers(1, ">i2")
        if not (value >= 0 and value.is_integer()):
            raise ValueError(f"<{self.keyword}> needs a whole number, not {value}")
        return int(value)

    def floats(self, count: int) -> Floats:
        return self._numbers(count, ">f4")

    def _numbers(self, count: int, binary_type: str) -> Floats:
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
