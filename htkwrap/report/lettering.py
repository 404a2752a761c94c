"""Users' text in figures."""

from collections.abc import Iterable

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from htkwrap.report import fonts

OWN_FAMILIES = [fonts.SMALL, fonts.FULL, "sans-serif"]
LONGEST_LABEL = 36  # characters


class Lettering:
    """Keeps track of the fonts that one figure's labels need."""

    def __init__(self) -> None:
        self.families: list[str] = []  # beyond our own
        self.undrawable: list[str] = []

    def label(self, text: object) -> str:
        """The text as it can be drawn. A character without a font becomes its code point."""
        words = "".join(character if character.isprintable() else " " for character in str(text))
        families = {each: fonts.family_for(each) for each in words if each not in fonts.SMALL_CHARACTERS}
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
