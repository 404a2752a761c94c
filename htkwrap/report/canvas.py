"""Provides the canvas on which figures are drawn, laid out in inches, and finds fonts for their labels."""

import io
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from fontTools import subset
from matplotlib import font_manager, get_data_path, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from htkwrap.report.palette import GREY
from htkwrap.runtime.cache import digest_file
from htkwrap.runtime.context import get_runtime

FULL, SMALL = "DejaVu Sans", "htkwrap Sans"
SMALL_CHARACTERS = frozenset([*map(chr, range(0x20, 0x7F)), *"\N{MINUS SIGN}\N{HORIZONTAL ELLIPSIS}"])
_FULL_FILE = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")

OWN_FAMILIES = [SMALL, FULL, "sans-serif"]
LONGEST_LABEL = 36  # characters

PAGE, LINE, PAD = 6.6, 0.19, 0.08  # inches: a page's width, a line of text, the room around one
NUMBERS = 0.46  # inches for an axis's numbers
SETTINGS: Any = {
    "font.size": 9,
    "font.family": OWN_FAMILIES,
    "font.sans-serif": [FULL],
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": None,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "htkwrap",
    "text.parse_math": False,  # a label may hold a dollar sign
    "text.usetex": False,
}


def make_small_font() -> Path:
    """Cut DejaVu Sans down to ASCII, once.

    Cutting the whole font down anew for each PDF took half of its time.
    """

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

    fingerprint = digest_file(Path(__file__))
    return get_runtime().cache.step("font", digest_file(_FULL_FILE), build, fingerprint) / "small.ttf"


def use_small_font(path: Path) -> None:
    """Register the small font with matplotlib, in place of one from another cache, which may be gone."""
    known = font_manager.fontManager.ttflist
    if not any(entry.fname == str(path) for entry in known):
        known[:] = [entry for entry in known if entry.name != SMALL]
        font_manager.fontManager.addfont(path)


@cache
def find_font_family(character: str) -> str | None:
    """Find an installed font that can draw a character, if there is one."""
    if FT2Font(str(_FULL_FILE)).get_char_index(ord(character)):
        return FULL
    for path, characters in _list_installed_fonts():
        if ord(character) in characters:
            return _register_font(path)
    return None


@cache
def _register_font(path: Path) -> str:
    """Register a font, and return its family."""
    font_manager.fontManager.addfont(path)
    return FT2Font(str(path)).family_name


@cache
def _list_installed_fonts() -> list[tuple[Path, frozenset[int]]]:
    """List the usable fonts with their characters, upright sans-serif ones first."""
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if font.scalable and not font.num_fixed_sizes and "lastresort" not in font.postscript_name.lower():
            rank = (font.style_name not in ("Regular", "Book"), "Sans" not in font.family_name)
            fonts.append((rank, Path(path), frozenset(font.get_charmap())))
    return [(path, characters) for _, path, characters in sorted(fonts, key=lambda entry: entry[0])]


class Lettering:
    """Keeps track of the fonts that one figure's labels need."""

    def __init__(self) -> None:
        self.families: list[str] = []  # beyond our own
        self.undrawable: list[str] = []

    def prepare_label(self, text: object) -> str:
        """Return a text as it can be drawn: shortened, with code points for characters without a font."""
        words = "".join(character if character.isprintable() else " " for character in str(text))
        families = {word: find_font_family(word) for word in words if word not in SMALL_CHARACTERS}
        for family in families.values():
            if family and family not in (*OWN_FAMILIES, *self.families):
                self.families.append(family)
        if codes := {
            ord(character): f"[U+{ord(character):04X}]"
            for character, family in families.items()
            if not family
        }:
            self.undrawable.append(words)
            words = words.translate(codes)
        if len(words) <= LONGEST_LABEL:
            return words
        half = LONGEST_LABEL // 2
        return f"{words[:half]}\N{HORIZONTAL ELLIPSIS}{words[1 - half :]}"

    def measure_width(self, labels: Iterable[str]) -> float:
        """Measure the widest line of some labels, in inches."""
        font = FontProperties(family=[*OWN_FAMILIES, *self.families])
        lines = {line for label in labels for line in label.splitlines()}
        points = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines]
        return max(points, default=0) / 72


class Picture(NamedTuple):
    """A drawn figure, in both formats."""

    svg: bytes
    pdf: bytes
    inches: float  # wide
    undrawable: list[str]  # labels with characters that no installed font has


class Canvas(Lettering):
    """One figure.

    Call `set_legend` first, if it has one, and then `add_panels`, `add_categories` or `set_size`.
    """

    def __init__(self, footnote: str = "") -> None:
        super().__init__()
        self.figure, self.footnote = Figure(dpi=72), footnote
        self._legend: dict[str, Mapping[str, Any]] = {}

    def add_text(self, x: float, y: float, label: str, **look: Any) -> None:
        """Write a label at a point, in inches from the lower left corner."""
        look.setdefault("va", "center")
        self.figure.text(x, y, label, transform=self.figure.dpi_scale_trans, **look)

    def set_legend(self, looks: Mapping[str, Mapping[str, Any]]) -> None:
        """Give the figure a legend. Each name's look is that of a line."""
        self._legend = dict(looks)

    def set_size(self, width: float, height: float) -> float:
        """Make this much room under the legend, which takes the rows it needs.

        Return the height of the room's foot.
        """
        names = [self.prepare_label(name) for name in self._legend]
        widths = [self.measure_width([name]) + 0.5 for name in names]
        width = max([width, *widths])
        rows: list[list[int]] = []
        for entry, entry_width in enumerate(widths):
            if not rows or entry_width + sum(widths[other] for other in rows[-1]) > width:
                rows.append([])
            rows[-1].append(entry)
        foot = 0.14 if self.footnote else 0
        top = foot + height + LINE * len(rows) + PAD * bool(rows)
        self.figure.set_size_inches(width, top)

        looks = list(self._legend.values())
        for line, row in enumerate(rows):
            x, y = (width - sum(widths[entry] for entry in row)) / 2 + PAD, top - LINE * (line + 0.6)
            for entry in row:
                look: dict[str, Any] = {"markevery": [1], "solid_capstyle": "butt", **looks[entry]}
                key = Line2D([x, x + 0.11, x + 0.22], [y] * 3, transform=self.figure.dpi_scale_trans, **look)
                self.figure.add_artist(key)
                self.add_text(x + 0.28, y, names[entry])
                x += widths[entry]
        if self.footnote:
            self.add_text(width - 0.03, 0.08, self.footnote, ha="right", size=7, color=GREY)
        return foot

    def add_axes(
        self, left: float, bottom: float, width: float, height: float, x: str = "", y: str = ""
    ) -> Axes:
        """Add a panel, placed in inches, with labels `x` and `y` that leave room for numbers."""
        across, up = self.figure.get_size_inches()
        axes = self.figure.add_axes((left / across, bottom / up, width / across, height / up))
        axes.set(xlabel=x, ylabel=y)
        axes.xaxis.set_label_coords(0.5, -(LINE + PAD) / height)
        axes.locator_params(nbins=5)
        return axes

    def add_panels(
        self,
        titles: Sequence[str],
        x: str,
        y: str,
        height: float = 1.9,
        columns: int = 2,
        width: float = PAGE,
    ) -> list[Axes]:
        """Add a panel for each title, row by row, each so many inches high."""
        columns = min(columns, len(titles))
        rows, left = -(-len(titles) // columns), NUMBERS + LINE + PAD / 2
        below, above = 2 * LINE + 1.5 * PAD, PAD + (LINE + PAD) * any(titles)
        foot, panels = self.set_size(width, rows * (below + height + above)), []
        for index, title in enumerate(titles):
            row, column = divmod(index, columns)
            bottom = foot + (rows - 1 - row) * (below + height + above) + below
            inner = width / columns - left - 2 * PAD
            panels.append(self.add_axes(column * width / columns + left, bottom, inner, height, x, y))
            panels[-1].set_title(self.prepare_label(title), pad=LINE * 72 * 0.9)
        return panels

    def add_categories(self, names: Sequence[str], x: str, y: str, height: float = 2.0) -> Axes:
        """Add a panel with names at 0, 1, ... along its foot.

        They break into lines, or stand upright, to fit.
        """
        labels, left = [self.prepare_label(name) for name in names], NUMBERS + LINE + PAD / 2
        inner = PAGE - left - 2 * PAD
        room = inner / len(labels) - PAD
        broken = ["\n".join(label.rsplit(" ", 1)) for label in labels]
        if self.measure_width(labels) > room >= self.measure_width(broken):
            labels = broken
        upright = self.measure_width(labels) > room
        depth = self.measure_width(labels) if upright else 0.15 * (1 + any("\n" in label for label in labels))
        below = depth + LINE + 2 * PAD
        foot = self.set_size(PAGE, below + height + PAD)
        axes = self.add_axes(left, foot + below, inner, height, y=y)
        axes.set_xticks(range(len(labels)), labels, rotation=90 * upright)
        axes.set_xlim(-0.5, len(labels) - 0.5)
        axes.grid(axis="y")
        self.add_text(left + inner / 2, foot + LINE * 0.6, x, ha="center")
        return axes

    def draw(self, drawing: Callable[["Canvas"], None]) -> None:
        """Let a function draw on the canvas, and then fit the labels and their fonts."""
        drawing(self)
        self._fit_numbers()
        for text in self.figure.findobj(Text) if self.families else []:
            text.set_fontfamily([*OWN_FAMILIES, *self.families])

    def _fit_numbers(self) -> None:
        """Put each y label beside its numbers, and narrow a panel where those are long."""
        across = self.figure.get_figwidth()
        for axes in self.figure.axes:
            numbers = 0.0
            if axes.get_ylabel():
                ticks = axes.yaxis.get_majorticklocs().tolist()
                numbers = self.measure_width(axes.yaxis.get_major_formatter().format_ticks(ticks)) + 2 * PAD
            left, bottom, width, height = axes.get_position().bounds
            lacking = max(numbers - NUMBERS - PAD / 2, 0) / across
            axes.set_position((left + lacking, bottom, width - lacking, height))
            axes.yaxis.set_label_coords(-numbers / across / (width - lacking), 0.5)


def render_figure(draw: Callable[[Canvas], None], footnote: str, font: Path) -> Picture:
    """Draw a figure as SVG and as PDF. `font` is what `make_small_font` gives."""
    use_small_font(font)
    with rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Attempting to set identical")  # limits, where nothing varies
        canvas, svg, pdf = Canvas(footnote), io.BytesIO(), io.BytesIO()
        canvas.draw(draw)
        canvas.figure.savefig(svg, format="svg", metadata={"Date": None})
        for text in canvas.figure.findobj(Text) if canvas.families else []:
            # As outlines, since matplotlib can embed only TrueType fonts, and most for Chinese are not.
            if any(
                find_font_family(character) in canvas.families
                for character in text.get_text().replace("\n", "")
            ):
                text.set_path_effects([Normal()])
        canvas.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(svg.getvalue(), pdf.getvalue(), canvas.figure.get_figwidth(), canvas.undrawable)
