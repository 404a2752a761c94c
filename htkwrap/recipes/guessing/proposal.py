"""A guess at a recipe's `corpus`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

EXAMPLES = 6


class Candidate(NamedTuple):
    """One way to read the files' names."""

    pattern: str
    speakers: list[str]  # those that it gives

    @property
    def summary(self) -> str:
        if not self.speakers:
            return "the names do not say who speaks"
        examples = ", ".join(self.speakers[:EXAMPLES]) + ", ..." * (len(self.speakers) > EXAMPLES)
        return f"{len(self.speakers)} speakers: {''.join(filter(str.isprintable, examples))}"


@dataclass
class Proposal:
    format: str
    path: Path
    keys: dict[str, Any] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # what could not be told, or was guessed on little
    has_audio: bool = True
    has_emotions: bool = False
    candidates: list[Candidate] = field(default_factory=list)  # for `pattern`, where the user must choose

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent
