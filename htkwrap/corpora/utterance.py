"""What every corpus reader returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from htkwrap.audio import Clip
from htkwrap.timing import Span


@dataclass(frozen=True)
class Utterance:
    """One item of a corpus. The times of its spans count from the start of its first clip."""

    id: str  # unique in the corpus, and the same wherever the corpus lies
    clips: tuple[Clip, ...]  # one, unless the item is spliced
    speaker: str  # empty if unknown
    origin: str  # the file, or file and line, to name in messages
    emotion: str = ""  # of the whole item; with a timeline, the longest
    gender: str = ""  # "female", "male", "other", or empty if unknown
    text: str = ""  # the speaker's own words
    agreement: float | None = None  # the share of raters who agree, from 0 to 1
    held_out: bool = False  # in a reference corpus's test part
    speaker_is_local: bool = False  # named only within this recording, and so perhaps in others too
    known_corpus: str = ""  # the format, if that stands for one corpus with people of its own
    is_copy: bool = False  # an altered one, to train on
    phones: tuple[Span, ...] = ()
    timeline: tuple[Span, ...] = ()  # emotions, where they change within the item
    timeline_origins: tuple[Span, ...] = ()  # the label file's name and line for each part of the timeline
    speech: tuple[Span, ...] = ()  # words or syllables, where their times are known
    phrases: tuple[Span, ...] = ()  # the text of each utterance that was joined into this one
    fields: Mapping[str, str] = field(default_factory=dict)  # whatever else is known, such as `session`

    @property
    def emotions(self) -> list[str]:
        """One for each span of the timeline, or else the one."""
        return [span.label for span in self.timeline] or [self.emotion]

    def origin_of(self, span: Span) -> str:
        """Where a span of the timeline was written, for messages."""
        places = [part.label for part in self.timeline_origins if span.start <= part.start < span.end]
        return ": ".join([self.origin, *places[:1]])
