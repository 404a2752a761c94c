"""Times as people, subtitles and pandas write them."""

import re

from htkwrap.formats.table import parse_number

_CLOCK = re.compile(
    r"(?:(?P<days>\d{1,4}) days?,? )?(?:(?P<hours>\d{1,4}):(?=[0-5]?\d:))?(?P<minutes>\d{1,5}):"
    r"(?P<seconds>[0-5]?\d(?:[.,]\d+)?)",
    re.ASCII,
)
_WITH_UNIT = re.compile(r"(?P<number>.*\d)\s*(?P<unit>ms|s|sec)", re.IGNORECASE)


def parse_seconds(text: str, *, per_second: float = 1, decimal_comma: bool = False) -> float:
    """Of `83.5`, `1:23.5`, `00:01:23,500`, `0 days 00:01:23.500000` or `83500 ms`.

    A bare number counts `per_second` units to the second. The ValueError's message is for the user.
    """
    if text == "0 days":
        return 0.0
    if clock := _CLOCK.fullmatch(text):
        hours = 24 * int(clock["days"] or 0) + int(clock["hours"] or 0)
        return round(60 * (60 * hours + int(clock["minutes"])) + float(clock["seconds"].replace(",", ".")), 9)
    if ":" in text:
        raise ValueError(f"'{text[:40]}' is not a time: write seconds, or a clock time such as 1:23.5")
    if measured := _WITH_UNIT.fullmatch(text):
        text, per_second = measured["number"], 1000 if measured["unit"].lower() == "ms" else 1
    return parse_number(text, decimal_comma=decimal_comma) / per_second
