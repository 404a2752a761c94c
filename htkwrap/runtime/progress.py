"""Lets long work report its progress. The command line decides how that looks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Progress:
    """Takes reports from long work, and shows nothing. The command line has a subclass that shows them."""

    def say(self, line: str) -> None:
        """Show one line to the user."""

    @contextmanager
    def task(self, title: str, total: int) -> Iterator[Advance]:
        """Report on work of `total` units. The block gets a function to call with the units just done."""
        yield lambda _: None

    def __reduce__(self) -> tuple[type["Progress"], tuple[()]]:
        """Travel as a silent `Progress`, since on another machine there is nobody to tell."""
        return Progress, ()
