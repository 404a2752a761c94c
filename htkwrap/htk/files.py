"""Our values as the files that HTK reads, under names that it cannot misread."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from htkwrap.core.coding import Coding
from htkwrap.core.hmms import Models, Network, Segments
from htkwrap.core.timing import HTK_UNITS
from htkwrap.formats.results import write_csv
from htkwrap.htk.parameters import TEN_MILLISECONDS
from htkwrap.htk.templates import Templates
from htkwrap.runtime.context import current

# Staged features always claim this period, so that times in label files are frame numbers in disguise.
PERIOD = TEN_MILLISECONDS
# Not a file of ours, not an utterance, and nothing that C reads as a number.
_PLAIN = re.compile(r"(?!(?:proto|macros|u\d+|nan|inf|infinity)$)[a-z][a-z0-9_]{0,30}")


def safe_names(labels: Sequence[str]) -> tuple[str, ...]:
    """The labels in lower case if HTK can take them all, or else numbers."""
    names = tuple(label.lower() for label in labels)
    if all(map(_PLAIN.fullmatch, names)) and len(set(names)) == len(names):
        return names
    return tuple(f"m{index:03}" for index in range(len(labels)))


def staged_kind(kind: str) -> str:
    """HTK drops the energy of a kind with _N as it loads a file, and ours lack it already."""
    return "USER" if "N" in kind.split("_") else kind


def utterance_name(index: int) -> str:
    return f"u{index + 1:02}"


@dataclass(frozen=True)
class Files:
    """Writes into one folder."""

    folder: Path
    templates: Templates

    def lines(self, file: str, lines: Iterable[str]) -> None:
        (self.folder / file).write_text("".join(f"{line}\n" for line in lines), "ascii", newline="\n")

    def render(self, file: str, template: str, **values: object) -> None:
        (self.folder / file).write_text(self.templates.render(template, **values), "utf-8", newline="\n")

    def coding(self, coding: Coding, file: str = "hcopy.cfg") -> None:
        self.render(file, "hcopy.cfg", **coding.as_stored().model_dump())
        if coding.base == "PLP":  # beside the template, so that users' copies of it serve too
            with (self.folder / file).open("a", newline="\n") as config:
                config.write(f"LPCORDER = {coding.lpc_order}\nCOMPRESSFACT = {coding.compression:f}\n")

    def prototype(self, models: Models, model: int = 0, file: str = "proto") -> None:
        shape = {
            "kind": staged_kind(models.kind),
            "size": len(models.floor),
            "states": int(models.sizes[model]),
        }
        (self.folder / file).parent.mkdir(exist_ok=True)
        self.render(file, "proto", transitions=models.own_transitions(model).tolist(), **shape)
        self.render("macros", "macros", floor=models.floor.tolist(), **shape)

    def labels(self, segments: Segments, names: Sequence[str], timed: bool, period: int = PERIOD) -> None:
        # HInit includes the frame in which a label ends, so a label ends in the middle of its last frame.
        starts = (segments.start * period).tolist()
        ends = (segments.stop * period - period // 2).tolist()
        rows = list(zip(starts, ends, np.array(names, object)[segments.label], strict=True))
        utterances, firsts, counts = np.unique(segments.utterance, return_index=True, return_counts=True)
        files = [
            (utterance_name(u), rows[a : a + n]) for u, a, n in zip(utterances, firsts, counts, strict=True)
        ]
        self.render("timed.mlf" if timed else "untimed.mlf", "labels.mlf", files=files, timed=timed)

    def split(self, components: int, states: int, file: str = "split.hed") -> None:
        self.render(file, "split.hed", components=components, states=states)

    def adaptation(self, tau: float) -> None:
        self.render("map.cfg", "map.cfg", tau=tau)

    def dictionary(self, names: Sequence[str], file: str = "dict") -> None:
        self.render(file, "dict", names=list(names))

    def network(self, network: Network, names: Sequence[str], file: str = "network.slf") -> None:
        arcs = [
            (a, b + 1, float(network.log_probabilities[a, b]))
            for a, b in np.argwhere(network.allowed).tolist()
        ]
        arcs += [(model, len(names) + 1, 0.0) for model in range(1, len(names) + 1)]
        self.render(file, "network.slf", names=list(names), arcs=arcs)

    def everything(
        self,
        coding: Coding | None,
        period: float,
        models: Models,
        examples: Segments,
        network: Network,
        tau: float | None,
        topology: str = "left_to_right",
    ) -> None:
        """What a run of HTK by hand would start from."""
        names = safe_names(models.names)
        self.folder.mkdir(parents=True, exist_ok=True)
        if coding and coding.kind == models.kind:  # else the frames are not HCopy's own
            self.coding(coding)
        self.prototype(Models.prototypes(names, models.kind, models.states, models.floor, topology))
        self.labels(examples, names, timed=True, period=round(period * HTK_UNITS))
        self.labels(examples, names, timed=False)
        self.split(models.components, models.states)
        if tau:
            self.adaptation(tau)
        self.dictionary(names)
        self.network(network, names)
        self.lines("models.list", names)


def changed_files(folder: Path, templates: Templates, coding: Coding) -> list[str]:
    """The files in which a user's templates change more than comments. They are tried in an empty folder."""
    models = Models.prototypes(["a", "b"], coding.kind, 3, np.ones(2))
    examples = Segments.from_rows([(0, 0, 3, 0), (0, 3, 6, 1)])
    Files(folder / "own", templates).everything(coding, coding.hop, models, examples, Network.loop(2), 10.0)
    return templates.changed


def write_companions(
    macro_file: Path, models: Models, network: Network, extractor: object, rate: int
) -> list[Path]:
    """Beside a macro file that has the `safe_names` of `models`, what else HCopy and HVite need to use it.

    The files differ from it in their extension. There is no `.cfg` for features that HCopy does not compute.
    """
    files, names = Files(macro_file.parent, Templates(current().templates)), safe_names(models.names)
    paths = {end: macro_file.with_suffix(f".{end}") for end in ("cfg", "dict", "slf", "list", "csv")}
    if isinstance(extractor, Coding) and extractor.kind == models.kind:
        files.coding(extractor.at_rate(rate), paths["cfg"].name)
    else:
        del paths["cfg"]
    files.dictionary(names, paths["dict"].name)
    files.network(network.in_arcs(), names, paths["slf"].name)
    files.lines(paths["list"].name, names)
    write_csv(paths["csv"], pd.DataFrame({"name": names, "yours": models.names}))
    return list(paths.values())
