"""Shows progress to the user: bars on a terminal, and plain lines in a log."""

import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from htkwrap.runtime.progress import Advance, Progress

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
REDRAW_SECONDS = 0.1
LINE_SECONDS = 30


class Console(Progress):
    """Prints lines, tables and progress to a stream."""

    def __init__(self, stream: TextIO) -> None:
        self.stream, self.busy, self.owner = stream, False, (os.getpid(), threading.get_ident())

    def say(self, line: str) -> None:
        # A label must not be able to steer the terminal.
        print(_CONTROLS.sub("?", line), file=self.stream, flush=True)

    def show_table(self, rows: Sequence[Sequence[object]], labels: int) -> None:
        """Print rows in aligned columns. The first `labels` columns are words, and stand to the left."""
        cells = [list(map(str, row)) for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            aligned = (
                cell.ljust(widths[n]) if n < labels else cell.rjust(widths[n]) for n, cell in enumerate(row)
            )
            self.say("  ".join(aligned).rstrip())

    @contextmanager
    def task(self, title: str, total: int) -> Iterator[Advance]:
        """Show the progress of the outermost task of the main thread, and then the time that it took."""
        if self.busy or self.owner != (os.getpid(), threading.get_ident()):
            yield lambda _: None
            return
        self.busy, started = True, time.monotonic()
        try:
            with (self._show_bar if self.stream.isatty() else self._show_lines)(title, total) as advance:
                yield advance
        finally:
            self.busy = False
        self.say(f"{title}: {time.monotonic() - started:.2f} s")

    @contextmanager
    def _show_lines(self, title: str, total: int) -> Iterator[Advance]:
        yield _throttle(lambda done: self.say(f"{title}: {done} of {total}"), LINE_SECONDS)

    @contextmanager
    def _show_bar(self, title: str, total: int) -> Iterator[Advance]:
        from rich.console import Console as Terminal
        from rich.progress import Progress as Bars

        # No refreshing thread, since workers are forked while the bar is up.
        with Bars(console=Terminal(file=self.stream), transient=True, auto_refresh=False) as bars:
            task = bars.add_task(title, total=total)
            bars.refresh()
            yield _throttle(lambda done: bars.update(task, completed=done, refresh=True), REDRAW_SECONDS)


def _throttle(show: Advance, seconds: float) -> Advance:
    done, shown = 0, time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, shown
        done += count
        if time.monotonic() - shown > seconds:
            shown = time.monotonic()
            show(done)

    return advance
