"""The words of a macro file. Each keyword is text or binary, and the numbers after it are the same."""

import re
from dataclasses import dataclass

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.formats.htk_strings import STRING, unescaped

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
