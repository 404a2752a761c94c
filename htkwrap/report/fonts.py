"""Fonts for figures: one that is quick to embed, and for other scripts whichever this computer has."""

from functools import cache
from pathlib import Path

from fontTools import subset
from matplotlib import font_manager, get_data_path
from matplotlib.ft2font import FT2Font

from htkwrap.runtime.context import current
from htkwrap.runtime.digests import file_digest

FULL, SMALL = "DejaVu Sans", "htkwrap Sans"
SMALL_CHARACTERS = frozenset([*map(chr, range(0x20, 0x7F)), *"\N{MINUS SIGN}\N{HORIZONTAL ELLIPSIS}"])
_FULL_FILE = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")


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
