"""What can go wrong, in words for the user. Only the command line prints or exits."""

import errno
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from tempfile import NamedTemporaryFile
from warnings import warn

EXAMPLES = 3  # of many faults of one kind
MANY = 6
# What differs between faults of one kind: places, quoted text, file names and numbers.
_PARTICULARS = re.compile(
    r"^[^\n]*?:\d+: |'[^']*'|(?:(?<=: )|^)[^:]*[/\\][^:]*(?=: )|(?<!\S)\S*(?:[/\\\d]|\.\w)\S*"
)


class HtkwrapError(Exception):
    """A failure whose message says what happened, where, and what to do."""


class InputError(HtkwrapError):
    """A recipe, corpus or other file of the user's cannot be used as it is.

    Each argument is one fault, which may have several lines.
    """

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


class BadArgument(InputError, ValueError):
    """Also a ValueError, which is what scikit-learn expects of an estimator."""


class EngineError(HtkwrapError):
    """Training or decoding failed."""


class DeviceError(EngineError):
    """A GPU cannot run an encoder. The message is PyTorch's reason."""


@dataclass
class Findings:
    """Collects everything that is amiss, so that the user hears all of it at once."""

    faults: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    excluded: list[tuple[str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._advice: dict[tuple[str, str], str | Callable[[], str]] = {}

    def fault(self, where: object, message: str) -> None:
        """Something that would make a result wrong."""
        self.faults.append(f"{where}: {message}")

    def notice(self, where: object, message: str) -> None:
        """Something that is handled rightly, but that the user should know."""
        self.notices.append(f"{where}: {message}")

    def exclude(self, item: str, reason: str) -> None:
        """An utterance that takes no part. The report lists each."""
        self.excluded.append((item, reason))

    def advise(self, place: object, phrase: str, advice: str | Callable[[], str]) -> None:
        """The likely cause and remedy, should faults at `place` have `phrase` in them. It is said once."""
        self._advice[str(place), phrase] = advice

    def stop_or_warn(self, stacklevel: int) -> None:
        """For the library, which has no report: what was noticed or left out is a warning."""
        self.stop_on_faults()
        for notice in self.notices:
            warn(notice, stacklevel=stacklevel + 1)
        if self.excluded:
            warn(
                f"{len(self.excluded)} left out, such as {': '.join(self.excluded[0])}",
                stacklevel=stacklevel + 1,
            )

    def raise_faults(self) -> None:
        """All of them, for a caller that collects them."""
        if self.faults:
            raise InputError(*dict.fromkeys(self.faults))

    def stop_on_faults(self) -> None:
        """For the user: many faults of one kind are one message, and the whole list goes to a file."""
        if not (faults := list(dict.fromkeys(self.faults))):
            return
        kinds = defaultdict(list)
        for fault in faults:
            causes = [key for key in self._advice if fault.startswith(key[0]) and key[1] in fault]
            kinds[causes[-1] if causes else None, " ".join(_PARTICULARS.sub(" ", fault).split())].append(
                fault
            )
        lines = []
        for (cause, _), alike in kinds.items():
            if len(alike) < MANY:
                lines += [each.replace("\n", "\n  ") for each in alike]
            else:
                lines += [
                    f"{len(alike):,} faults of one kind, such as:",
                    *(f"  {each}".replace("\n", "\n    ") for each in alike[:EXAMPLES]),
                ]
            if cause:
                advice = self._advice[cause]
                lines.append(f"  {advice if isinstance(advice, str) else advice()}")
        if any(len(alike) >= MANY for alike in kinds.values()):
            lines.append(_saved(faults))
        raise InputError("\n".join(lines))


def _saved(faults: list[str]) -> str:
    """A sentence that says where the list is."""
    try:
        with NamedTemporaryFile(
            "w",
            encoding="utf-8",
            errors="backslashreplace",
            prefix="htkwrap-faults-",
            suffix=".txt",
            delete=False,
        ) as file:
            file.writelines(f"{fault}\n" for fault in faults)
    except OSError as error:
        return f"The list of all {len(faults):,} faults could not be written: {error.strerror}."
    return f"All {len(faults):,} faults are listed in {file.name}"


@contextmanager
def writing(folder: object, advice: str) -> Iterator[None]:
    """The system's error for a full disk does not say which disk."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise HtkwrapError(
            f"{folder}: {error.strerror}. Make room, or {advice}. The next run resumes from what is done."
        ) from error


def some_of(names: Sequence[str]) -> str:
    more = len(names) - EXAMPLES
    return ", ".join(names[:EXAMPLES]) + f" and {more:,} more" * (more > 0)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or else lists them."""
    choices = {choice.casefold(): choice for choice in sorted(known)}
    if nearest := get_close_matches(str(word).casefold(), choices, n=1):
        return f"Did you mean '{choices[nearest[0]]}'?"
    return f"Known: {', '.join([*choices.values()][:40]) or 'none'}."
