"""How long work reports on itself. The command line decides how that looks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Progress:
    """Says nothing."""

    def say(self, line: str) -> None:
        """One line for the user."""

    @contextmanager
    def task(self, title: str, total: int) -> Iterator[Advance]:
        """Work of `total` units; the function that it gives takes the units just done."""
        yield lambda _: None

    def __reduce__(self) -> tuple[type["Progress"], tuple[()]]:
        """On another machine there is nobody to tell."""
        return Progress, ()
