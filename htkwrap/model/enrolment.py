"""Whose neutral speech is whose."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from htkwrap.corpora.labels import plain
from htkwrap.corpora.speaker_tiers import DIARISED
from htkwrap.errors import InputError, some_of
from htkwrap.model.inputs import Input, heard
from htkwrap.runtime.context import current

EVERYONE = "the speaker"


@dataclass(frozen=True)
class Enrolment:
    recordings: list[Input]
    people: list[str]  # of each of them
    is_for_one: bool  # and so for all of the input, whatever the names

    @classmethod
    def of(
        cls, given: Sequence[Input], others: Sequence[Input], rate: int, telephone: bool, system: Any
    ) -> Self:
        """`others` is the speech to predict."""
        recordings = heard(given, rate, telephone, system)
        for each in recordings:
            if not each.has_speech or each.is_one_side:
                raise InputError(
                    f"--enrol {each.file}: {each.problem or 'expected the speech of one speaker'}"
                )
        enrolled, speaking = ({plain(each.speaker) for each in own} for own in (recordings, others))
        if "" in enrolled or speaking == {""}:
            if len(enrolled) > 1 or len(speaking) > 1 or any(each.is_one_side for each in others):
                raise InputError(
                    "--enrol is for one speaker, unless the speakers are named both in the input, by a table "
                    "or by --turns, and in a table for --enrol with the columns path and speaker."
                )
            return cls(recordings, [EVERYONE] * len(recordings), True)
        files = {each.clip.path.resolve() for each in others}
        people = [_person(each, each.clip.path.resolve() in files) for each in recordings]
        enrolment = cls(recordings, people, False)
        missing = sorted({each.speaker or "(unknown)" for each in others if not enrolment.person(each)})
        if others and not any(map(enrolment.person, others)):
            names = some_of(sorted({each.speaker for each in recordings}))
            raise InputError(
                f"--enrol has {names}, and those who speak are {some_of(missing)}. Use the same names."
            )
        if missing:
            current().progress.say(f"Not enrolled: {some_of(missing)}.")
        return enrolment

    def person(self, speech: Input) -> str:
        """Blank for someone who is not enrolled."""
        if self.is_for_one:
            return EVERYONE
        return next(
            (each for each in (_person(speech, True), _person(speech, False)) if each in self.people), ""
        )


def _person(speech: Input, within_file: bool) -> str:
    """A diariser's SPEAKER_00 is someone else in each recording."""
    is_local = within_file and DIARISED.fullmatch(speech.speaker) and speech.is_timed
    return plain(speech.speaker) + (f" in {speech.clip.path.resolve()}" if is_local else "")
