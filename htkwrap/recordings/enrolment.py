"""Matches neutral recordings with the people who speak, for `predict --enrol`."""

from collections.abc import Sequence
from pathlib import Path

from htkwrap.core.errors import InputError, abridge
from htkwrap.data.speakers import find_local_names
from htkwrap.data.utterance import fold_name
from htkwrap.recordings.inputs import Input
from htkwrap.runtime.context import get_runtime

EVERYONE = "the speaker"


class Enrolment:
    """Neutral `recordings`, matched with the people in the `speech` that is to be predicted.

    `people` has each recording's person. A name such as Participant is another person in each file.
    """

    def __init__(self, recordings: Sequence[Input], speech: Sequence[Input]) -> None:
        for recording in recordings:
            if not recording.has_speech or recording.is_one_side:
                raise InputError(
                    f"--enrol {recording.file}: {recording.problem or 'expected the speech of one speaker'}"
                )
        self.recordings = list(recordings)
        self._files = {path: path.resolve() for path in {part.clip.path for part in (*recordings, *speech)}}
        self._local_names = {fold_name(name) for name in find_local_names_in(speech)}
        self._is_for_one = not all(part.speaker for part in recordings) or not any(
            part.speaker for part in speech
        )
        if self._is_for_one:
            self._check_one_speaker(speech)
            self.people = [EVERYONE] * len(recordings)
            return
        files_by_name: dict[str, set[Path]] = {}
        for part in speech:
            files_by_name.setdefault(fold_name(part.speaker), set()).add(self._files[part.clip.path])
        self.people = [self._match(recording, files_by_name) for recording in recordings]
        self._report_missing(speech)

    def find_person(self, speech: Input) -> str:
        """Return who speaks, as one of `people`, or nothing if they are not enrolled."""
        if self._is_for_one:
            return EVERYONE
        person = self._identify(speech.speaker, self._files[speech.clip.path])
        return person if person in self.people else ""

    def _identify(self, name: str, file: Path) -> str:
        return f"{fold_name(name)} in {file}" if fold_name(name) in self._local_names else fold_name(name)

    def _match(self, recording: Input, files_by_name: dict[str, set[Path]]) -> str:
        name, file = fold_name(recording.speaker), self._files[recording.clip.path]
        files = files_by_name.get(name, set())
        if name not in self._local_names or file in files:
            return self._identify(name, file)
        if len(files) > 1:
            raise InputError(
                f"--enrol {recording.file}: '{recording.speaker}' speaks in {len(files)} recordings, and may "
                "be another person in each. Give each person a name of their own, in the turns and in "
                "--enrol; or enrol with a part of the same recording, by its start and end."
            )
        return self._identify(name, min(files))

    def _check_one_speaker(self, speech: Sequence[Input]) -> None:
        enrolled = {fold_name(recording.speaker) for recording in self.recordings}
        speaking = {self._identify(part.speaker, self._files[part.clip.path]) for part in speech}
        if len(enrolled) > 1 or len(speaking) > 1 or any(part.is_one_side for part in speech):
            raise InputError(
                "--enrol is for one speaker, unless the speakers are named both in the input, by a table "
                "or by --turns, and in a table for --enrol with the columns path and speaker."
            )

    def _report_missing(self, speech: Sequence[Input]) -> None:
        missing = sorted({part.speaker or "(unknown)" for part in speech if not self.find_person(part)})
        if speech and not any(map(self.find_person, speech)):
            names = abridge(sorted({recording.speaker for recording in self.recordings}))
            raise InputError(
                f"--enrol has {names}, and those who speak are {abridge(missing)}. Use the same names."
            )
        if missing:
            get_runtime().progress.say(f"Not enrolled: {abridge(missing)}.")


def find_local_names_in(speech: Sequence[Input]) -> set[str]:
    """Return the names that hold only within their recording. A whole file's speaker never has one."""
    return find_local_names((part.file, part.speaker) for part in speech if part.is_timed)
