"""The errors that htkwrap raises, and a collector for the faults in a user's input.

Messages are written for the user. Only the command line prints them or exits.
"""

import errno
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from tempfile import NamedTemporaryFile
from warnings import warn

MANY = 6  # from so many faults of one kind on, only examples are shown
EXAMPLES = 3
MOST_ENDINGS = 8  # that are listed for one reason
# What differs between faults of one kind: places, quoted text, file names and numbers.
_PARTICULARS = re.compile(
    r"^[^\n]*?:\d+: |'[^']*'|(?:(?<=: )|^)[^:]*[/\\][^:]*(?=: )|(?<!\S)\S*(?:[/\\\d]|\.\w)\S*"
)


class HtkwrapError(Exception):
    """The base of all errors that htkwrap raises. Its message says what happened, where, and what to do.

    >>> import htkwrap
    >>> try:
    ...     htkwrap.Mfcc(chanels=20)
    ... except htkwrap.HtkwrapError as error:
    ...     print(error)
    chanels: unknown key. Did you mean 'channels'?
    """


class InputError(HtkwrapError):
    """A recipe, corpus or other file of the user's cannot be used as it is.

    Each argument is one fault, which may have several lines.
    """

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


class BadArgument(InputError, ValueError):
    """An argument of the library is wrong.

    It is also a ValueError, as scikit-learn expects of an estimator.
    """


class EngineError(HtkwrapError):
    """Training or decoding failed."""


class DeviceError(EngineError):
    """A GPU cannot run an encoder. The message is PyTorch's reason."""


@dataclass
class Findings:
    """Collects everything that is amiss in the input, so that the user hears all of it at once."""

    faults: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    excluded: list[tuple[str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._advice: dict[tuple[str, str], str | Callable[[], str]] = {}

    def add_fault(self, where: object, message: str) -> None:
        """Record something that would make a result wrong. The work stops later, at `stop_on_faults`."""
        self.faults.append(f"{where}: {message}")

    def add_notice(self, where: object, message: str) -> None:
        """Record something that is handled rightly, but that the user should know."""
        self.notices.append(f"{where}: {message}")

    def exclude(self, item: str, reason: str) -> None:
        """Record that an utterance takes no part, and why. The report lists every one."""
        self.excluded.append((item, reason))

    def advise(self, place: object, phrase: str, advice: str | Callable[[], str]) -> None:
        """Offer a likely cause and remedy, to be shown once if faults at `place` contain `phrase`."""
        self._advice[str(place), phrase] = advice

    def stop_or_warn(self, stacklevel: int) -> None:
        """Stop on any fault, and turn notices and exclusions into warnings.

        The library has no report for them.
        """
        self.stop_on_faults()
        for notice in self.notices:
            warn(notice, stacklevel=stacklevel + 1)
        if self.excluded:
            warn(
                f"{len(self.excluded)} left out, such as {': '.join(self.excluded[0])}",
                stacklevel=stacklevel + 1,
            )

    def raise_faults(self) -> None:
        """Raise an `InputError` with every fault in full, for a caller that collects them."""
        if self.faults:
            raise InputError(*dict.fromkeys(self.faults))

    def stop_on_faults(self) -> None:
        """Raise an `InputError` for the user to read, if there is any fault.

        Many faults of one kind become one message with examples, and the whole list goes to a file.
        """
        if not (faults := list(dict.fromkeys(self.faults))):
            return
        kinds = defaultdict(list)
        for fault in faults:
            causes = [key for key in self._advice if fault.startswith(key[0]) and key[1] in fault]
            wording = " ".join(_PARTICULARS.sub(" ", fault).split())
            kinds[causes[-1] if causes else None, wording].append(fault)
        lines = []
        for (cause, _), alike in kinds.items():
            if len(alike) < MANY:
                lines += [fault.replace("\n", "\n  ") for fault in alike]
            else:
                lines += [
                    f"{len(alike):,} faults of one kind, such as:",
                    *(f"  {fault}".replace("\n", "\n    ") for fault in alike[:EXAMPLES]),
                ]
            if cause:
                advice = self._advice[cause]
                lines.append(f"  {advice if isinstance(advice, str) else advice()}")
        if any(len(alike) >= MANY for alike in kinds.values()):
            lines.append(_save_fault_list(faults))
        raise InputError("\n".join(lines))


def _save_fault_list(faults: list[str]) -> str:
    """Write the faults to a temporary file, and return a sentence that says where it is."""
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
def explain_full_disk(folder: object, advice: str) -> Iterator[None]:
    """Turn a full disk within the block into an error that names `folder`. The system's error names none."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise HtkwrapError(
            f"{folder}: {error.strerror}. Make room, or {advice}. The next run resumes from what is done."
        ) from error


def group_reasons(reasons: Iterable[str]) -> list[tuple[str, int]]:
    """Count the reasons for which items were left out, the commonest first.

    Reasons that differ only in their particulars, or in their last word, are counted as one.

    >>> group_reasons(["no task takes fear", "it is silent", "no task takes anger", "no task takes fear"])
    [('no task takes fear (2), anger (1)', 3), ('it is silent', 1)]
    """
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for reason in reasons:
        kinds[_PARTICULARS.sub("#", reason).rpartition(" ")[0] or reason][reason] += 1
    groups = []
    for alike in kinds.values():
        (commonest, _), *others = alike.most_common()
        opening = commonest.rpartition(" ")[0]
        if (
            others
            and len(alike) <= MOST_ENDINGS
            and all(reason.rpartition(" ")[0] == opening for reason in alike)
        ):
            endings = (f"{reason.rpartition(' ')[2]} ({count:,})" for reason, count in alike.most_common())
            groups.append((f"{opening} {', '.join(endings)}", alike.total()))
        else:
            groups.append((commonest + (", and the like" if others else ""), alike.total()))
    return sorted(groups, key=lambda group: -group[1])


def abridge(names: Sequence[str]) -> str:
    """Join the first few names, and count the rest.

    >>> abridge(["a", "b", "c", "d", "e"])
    'a, b, c and 2 more'
    """
    more = len(names) - EXAMPLES
    shown = ", ".join(names[:EXAMPLES])
    return f"{shown} and {more:,} more" if more > 0 else shown


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of the `known` words, or else lists them.

    >>> suggest("nuetral", ["anger", "neutral"])
    "Did you mean 'neutral'?"
    """
    choices = {choice.casefold(): choice for choice in sorted(known)}
    if nearest := get_close_matches(str(word).casefold(), choices, n=1):
        return f"Did you mean '{choices[nearest[0]]}'?"
    return f"Known: {', '.join([*choices.values()][:40]) or 'none'}."
