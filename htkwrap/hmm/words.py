"""Turns words into the models that may say them, with pauses, and an alignment back into timed words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, NamedTuple, Self

from htkwrap.core.arrays import Ints
from htkwrap.core.errors import InputError, suggest
from htkwrap.core.hmms import Models, Word
from htkwrap.core.timing import Grid, Span
from htkwrap.data.utterance import normalise_phone
from htkwrap.formats.files import Location, Saver, as_path, escape_unprintable, save_replaceable
from htkwrap.formats.textgrid import format_textgrid
from htkwrap.htk.dictionary import Pronunciations

SILENCES = ("sil", "<sil>", "h#", "pau", "silence", "sp")
USUAL_HOP = 0.01  # seconds
SAVE_TEXTGRID = Saver("save_textgrid", path_option="`path`")


@dataclass(frozen=True)
class PhoneSet:
    """Says which model stands for each phone, and which for silence."""

    numbers: Mapping[str, int]  # each phone's model
    silence: int | None
    pause: int | None  # a tee, such as `sp`

    @classmethod
    def from_models(cls, models: Models, silence: str | None = None) -> Self:
        """Match phones with models.

        A phone with no model of its own name takes one in another case or stress.
        """
        names = list(enumerate(models.names))[::-1]
        numbers = {normalise_phone(name): n for n, name in names} | {name.lower(): n for n, name in names}
        numbers |= {name: n for n, name in names}
        if silence is not None and silence not in numbers:
            raise InputError(f"silence: no model is called '{silence}'. {suggest(silence, models.names)}")
        quiet = [numbers[name] for name in (silence, *SILENCES) if name and name in numbers]
        return cls(
            numbers,
            *(next((n for n in quiet if bool(models.tees[n]) == is_tee), None) for is_tee in (False, True)),
        )

    def spell_word(self, spelling: str, pronunciations: Pronunciations) -> Word:
        """Spell a word's pronunciations as models, and keep those for which all models exist."""
        if not pronunciations:
            raise InputError(f"the word '{spelling}' is not in the dictionary.")
        numbered = [tuple(map(self._find_model, phones)) for phones in pronunciations]
        if not (sayable := [phones for phones in dict.fromkeys(numbered) if min(phones) >= 0]):
            missing = pronunciations[0][numbered[0].index(-1)]
            raise InputError(f"no model has the phone '{missing}' of the word '{spelling}'.")
        return sayable

    def allow_pauses(self, words: Sequence[Word]) -> list[Word]:
        """Allow a pause after each word, as one more pronunciation.

        Nothing is added if the words or their dictionary have a pause already.
        """
        spoken: list[Word] = []
        for index, word in enumerate(words):
            forms, is_last = [tuple(phones) for phones in word], index == len(words) - 1
            if not self.is_quiet(word):
                has_pause = any(phones[-1] in (self.silence, self.pause) for phones in forms)
                may_pause = not has_pause and (is_last or not self.is_quiet(words[index + 1]))
                if may_pause and self.pause is not None:
                    forms = [(*phones, self.pause) for phones in forms]
                if self.silence is not None and (is_last or (may_pause and self.pause is None)):
                    forms += [(*phones, self.silence) for phones in forms if phones[-1] != self.silence]
                if self.silence is not None and not index:
                    forms += [(self.silence, *phones) for phones in forms]
            spoken.append(list(dict.fromkeys(forms)))
        return spoken

    def is_tee(self, word: Word) -> bool:
        """Tell whether a word is only the pause that can be passed over."""
        return all(set(phones) == {self.pause} for phones in word)

    def is_quiet(self, word: Word) -> bool:
        """Tell whether a word is only silence or pause."""
        return all(phone in (self.silence, self.pause) for phones in word for phone in phones)

    def _find_model(self, phone: str) -> int:
        return next(
            (
                self.numbers[spelling]
                for spelling in (phone, phone.lower(), normalise_phone(phone))
                if spelling in self.numbers
            ),
            -1,
        )


class Phone(NamedTuple):
    """One aligned phone, from frame `start` up to `stop`.

    A pause that the speaker did not make has no frames.
    """

    start: int
    stop: int
    label: Any
    score: float
    word: str  # blank for a pause that the dictionary does not have


class Alignment(list[Phone]):
    """An utterance's aligned phones. `words` has each word's start and stop in frames, and its spelling.

    A word's frames do not include its pauses. `grid` is that of the extractor that gave the frames, if any.
    """

    def __init__(
        self, phones: Sequence[Phone], words: Sequence[tuple[int, int, str]], grid: Grid | None = None
    ) -> None:
        super().__init__(phones)
        self.words = list(words)
        self.grid = grid

    @classmethod
    def from_segments(
        cls,
        rows: Sequence[tuple[int, int, Any, float]],
        *,
        labels: Ints,
        word_numbers: Ints,
        spellings: Sequence[str],
        words: Sequence[Word],
        phones: PhoneSet,
        grid: Grid | None,
    ) -> Self:
        """Gather the decoded segments into phones and words.

        For each row, `labels` has its model, and `word_numbers` the index of its word in `spellings` and
        `words`.
        """
        aligned = []
        spans: dict[int, tuple[int, int, str]] = {}
        for row, label, number in zip(rows, labels.tolist(), word_numbers.tolist(), strict=True):
            is_in_dictionary = any(label in pronunciation for pronunciation in words[number])
            phone = Phone(*row, word=spellings[number] if is_in_dictionary else "")
            aligned.append(phone)
            if label not in (phones.silence, phones.pause):
                start = spans[number][0] if number in spans else phone.start
                spans[number] = (start, phone.stop, spellings[number])
        return cls(aligned, list(spans.values()), grid)

    def word_times(self, hop: float | None = None) -> list[Span]:
        """List each word's start and end in seconds, and its spelling.

        Frames from an extractor know their own times. For any others, `hop` is the seconds from one frame
        to the next, by default 0.01.
        """
        return _to_seconds(self.words, self._choose_period(hop))

    def save_textgrid(self, path: Location, hop: float | None = None) -> None:
        """Write a TextGrid with the tiers `words` and `phones`. `hop` is as for `word_times`.

        An existing file is replaced only if this method wrote it and nobody has changed it since.
        """
        phones = _to_seconds(
            [(phone.start, phone.stop, phone.label) for phone in self], self._choose_period(hop)
        )
        text = format_textgrid({"words": self.word_times(hop), "phones": phones}, phones[-1].end)
        save_replaceable(as_path(path), escape_unprintable(text).encode(), SAVE_TEXTGRID)

    def _choose_period(self, hop: float | None) -> float:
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
