"""From words to the models that may say them, with pauses wherever a speaker may make one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, NamedTuple, Self

from htkwrap.core.arrays import Ints
from htkwrap.core.errors import InputError, suggestion
from htkwrap.core.hmms import Models, Word
from htkwrap.core.timing import Grid, Span
from htkwrap.data.utterance import phone_name
from htkwrap.formats.files import Location, Saver, as_path, printable, save_replaceable
from htkwrap.formats.textgrid import textgrid_text
from htkwrap.htk.dictionary import Pronunciations

SILENCES = ("sil", "<sil>", "h#", "pau", "silence", "sp")
USUAL_HOP = 0.01  # seconds
SAVE_TEXTGRID = Saver("save_textgrid", path_option="`path`")


@dataclass(frozen=True)
class PhoneSet:
    numbers: Mapping[str, int]  # each phone's model
    silence: int | None
    pause: int | None  # a tee, such as `sp`

    @classmethod
    def of(cls, models: Models, silence: str | None = None) -> Self:
        """A phone that has no model of its own name takes one in another case, or with another stress."""
        names = list(enumerate(models.names))[::-1]
        numbers = {phone_name(name): n for n, name in names} | {name.lower(): n for n, name in names}
        numbers |= {name: n for n, name in names}
        if silence is not None and silence not in numbers:
            raise InputError(f"silence: no model is called '{silence}'. {suggestion(silence, models.names)}")
        quiet = [numbers[name] for name in (silence, *SILENCES) if name and name in numbers]
        return cls(
            numbers,
            *(next((n for n in quiet if bool(models.tees[n]) == is_tee), None) for is_tee in (False, True)),
        )

    def word(self, spelling: str, pronunciations: Pronunciations) -> Word:
        """Those for which there are models."""
        if not pronunciations:
            raise InputError(f"the word '{spelling}' is not in the dictionary.")
        found = [tuple(map(self._number, phones)) for phones in pronunciations]
        if not (sayable := [phones for phones in dict.fromkeys(found) if min(phones) >= 0]):
            raise InputError(
                f"no model has the phone '{pronunciations[0][found[0].index(-1)]}' of the word '{spelling}'."
            )
        return sayable

    def with_pauses(self, words: Sequence[Word]) -> list[Word]:
        """Each pause is one more pronunciation, unless the words or their dictionary have one there."""
        spoken: list[Word] = []
        for place, word in enumerate(words):
            forms, is_last = [tuple(phones) for phones in word], place == len(words) - 1
            if not self.is_quiet(word):
                has_pause = any(phones[-1] in (self.silence, self.pause) for phones in forms)
                may_pause = not has_pause and (is_last or not self.is_quiet(words[place + 1]))
                if may_pause and self.pause is not None:
                    forms = [(*phones, self.pause) for phones in forms]
                if self.silence is not None and (is_last or (may_pause and self.pause is None)):
                    forms += [(*phones, self.silence) for phones in forms if phones[-1] != self.silence]
                if self.silence is not None and not place:
                    forms += [(self.silence, *phones) for phones in forms]
            spoken.append(list(dict.fromkeys(forms)))
        return spoken

    def is_tee(self, word: Word) -> bool:
        return all(set(phones) == {self.pause} for phones in word)

    def is_quiet(self, word: Word) -> bool:
        return all(phone in (self.silence, self.pause) for phones in word for phone in phones)

    def _number(self, phone: str) -> int:
        return next(
            (
                self.numbers[each]
                for each in (phone, phone.lower(), phone_name(phone))
                if each in self.numbers
            ),
            -1,
        )


class Phone(NamedTuple):
    """The frames from `start` up to `stop`. A pause that the speaker did not make has none."""

    start: int
    stop: int
    label: Any
    score: float
    word: str  # blank for a pause that the dictionary does not have


class Alignment(list[Phone]):
    """An utterance's phones. `words` has each word's start and stop in frames, and its spelling.

    A word's frames do not include its pauses. `grid` is that of the extractor that gave the frames, if any.
    """

    def __init__(
        self, phones: Sequence[Phone], words: Sequence[tuple[int, int, str]], grid: Grid | None = None
    ) -> None:
        super().__init__(phones)
        self.words = list(words)
        self.grid = grid

    @classmethod
    def of(
        cls,
        rows: Sequence[tuple[int, int, Any, float]],
        *,
        labels: Ints,
        places: Ints,
        spellings: Sequence[str],
        words: Sequence[Word],
        phones: PhoneSet,
        grid: Grid | None,
    ) -> Self:
        """Gather the decoded segments into phones and words.

        For each row, `labels` has its model, and `places` the index of its word in `spellings` and `words`.
        """
        aligned = []
        spans: dict[int, tuple[int, int, str]] = {}
        for row, label, place in zip(rows, labels.tolist(), places.tolist(), strict=True):
            is_in_dictionary = any(label in pronunciation for pronunciation in words[place])
            phone = Phone(*row, word=spellings[place] if is_in_dictionary else "")
            aligned.append(phone)
            if label not in (phones.silence, phones.pause):
                start = spans[place][0] if place in spans else phone.start
                spans[place] = (start, phone.stop, spellings[place])
        return cls(aligned, list(spans.values()), grid)

    def word_times(self, hop: float | None = None) -> list[Span]:
        """List each word's start and end in seconds, and its spelling.

        Frames from an extractor know their own times. For any others, `hop` is the seconds from one frame
        to the next, by default 0.01.
        """
        return _to_seconds(self.words, self._period(hop))

    def save_textgrid(self, path: Location, hop: float | None = None) -> None:
        """Write a TextGrid with the tiers `words` and `phones`. `hop` is as for `word_times`.

        An existing file is replaced only if this method wrote it and nobody has changed it since.
        """
        phones = _to_seconds([(phone.start, phone.stop, phone.label) for phone in self], self._period(hop))
        text = textgrid_text({"words": self.word_times(hop), "phones": phones}, phones[-1].end)
        save_replaceable(as_path(path), printable(text).encode(), SAVE_TEXTGRID)

    def _period(self, hop: float | None) -> float:
        if hop is not None and not (isinstance(hop, Real) and 0 < hop < inf):
            raise InputError(f"hop must be a number of seconds above 0, not {hop!r}.")
        # The extractor's own `hop` is what it was asked for, before that was cut to whole samples.
        if self.grid and hop in (None, self.grid.hop_seconds):
            return self.grid.period
        return hop or USUAL_HOP


def _to_seconds(rows: Sequence[tuple[int, int, Any]], period: float) -> list[Span]:
    return [
        Span(round(start * period, 6), round(stop * period, 6), str(label)) for start, stop, label in rows
    ]
