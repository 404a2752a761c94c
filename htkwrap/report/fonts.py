"""Fonts for figures: one that is quick to embed, and for other scripts whichever this computer has."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from fontTools import subset
from matplotlib import font_manager, get_data_path
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from matplotlib.textpath import text_to_path

from htkwrap.runtime.context import current
from htkwrap.runtime.digests import file_digest

FULL, SMALL = "DejaVu Sans", "htkwrap Sans"
SMALL_CHARACTERS = frozenset([*map(chr, range(0x20, 0x7F)), *"\N{MINUS SIGN}\N{HORIZONTAL ELLIPSIS}"])
_FULL_FILE = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")

OWN_FAMILIES = [SMALL, FULL, "sans-serif"]
LONGEST_LABEL = 36  # characters


def small_font() -> Path:
    """DejaVu Sans cut down to ASCII. Cutting the whole font down anew for each PDF took half of its time."""

    def build(folder: Path) -> None:
        options = subset.Options(hinting=False, notdef_outline=True, name_IDs=["*"])
        options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM", "kern"]
        with subset.load_font(_FULL_FILE, options) as font:
            cutter = subset.Subsetter(options)
            cutter.populate(text="".join(SMALL_CHARACTERS))
            cutter.subset(font)
            for record in font["name"].names:
                if record.nameID in (1, 4, 6, 16):
                    record.string = SMALL.replace(" ", "") if record.nameID == 6 else SMALL
            font.save(folder / "small.ttf")

    fingerprint = file_digest(Path(__file__))
    return current().cache.step("font", file_digest(_FULL_FILE), build, fingerprint) / "small.ttf"


def use_small_font(path: Path) -> None:
    """In place of one from another cache, which may be gone."""
    known = font_manager.fontManager.ttflist
    if not any(entry.fname == str(path) for entry in known):
        known[:] = [entry for entry in known if entry.name != SMALL]
        font_manager.fontManager.addfont(path)


@cache
def family_for(character: str) -> str | None:
    """A font that can draw it, if one is installed."""
    if FT2Font(str(_FULL_FILE)).get_char_index(ord(character)):
        return FULL
    for path, characters in _installed():
        if ord(character) in characters:
            return _registered(path)
    return None


@cache
def _registered(path: Path) -> str:
    """Its family. matplotlib's own list lacks what was installed after it first ran."""
    font_manager.fontManager.addfont(path)
    return FT2Font(str(path)).family_name


@cache
def _installed() -> list[tuple[Path, frozenset[int]]]:
    """Upright sans-serif fonts first. Those that hold only pictures, or a box for everything, are no use."""
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if font.scalable and not font.num_fixed_sizes and "lastresort" not in font.postscript_name.lower():
            rank = (font.style_name not in ("Regular", "Book"), "Sans" not in font.family_name)
            fonts.append((rank, Path(path), frozenset(font.get_charmap())))
    return [(path, characters) for _, path, characters in sorted(fonts, key=lambda each: each[0])]


class Lettering:
    """Keeps track of the fonts that one figure's labels need."""

    def __init__(self) -> None:
        self.families: list[str] = []  # beyond our own
        self.undrawable: list[str] = []

    def label(self, text: object) -> str:
        """The text as it can be drawn. A character without a font becomes its code point."""
        words = "".join(character if character.isprintable() else " " for character in str(text))
        families = {each: family_for(each) for each in words if each not in SMALL_CHARACTERS}
        for family in families.values():
            if family and family not in (*OWN_FAMILIES, *self.families):
                self.families.append(family)
        if codes := {ord(each): f"[U+{ord(each):04X}]" for each, family in families.items() if not family}:
            self.undrawable.append(words)
            words = words.translate(codes)
        if len(words) <= LONGEST_LABEL:
            return words
        half = LONGEST_LABEL // 2
        return f"{words[:half]}\N{HORIZONTAL ELLIPSIS}{words[1 - half :]}"

    def width(self, labels: Iterable[str]) -> float:
        """Of the widest line, in inches."""
        font = FontProperties(family=[*OWN_FAMILIES, *self.families])
        lines = {line for label in labels for line in label.splitlines()}
        points = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines]
        return max(points, default=0) / 72
