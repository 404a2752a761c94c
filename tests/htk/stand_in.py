"""A stand-in for HTK's five programs. IT IS NOT HTK, and agreeing with it says nothing of HTK's arithmetic.

It reads the real command lines and files, takes only commands of a recorded shape, is strict wherever HTK is
known to bite, and computes with the built-in engine. So it tests the driver's plumbing, and the logic of the
tests that are meant for real HTK.
"""

import pickle
import re
import wave
from dataclasses import replace
from pathlib import Path

import numpy as np
from recording import SETTINGS
from transcript import SHAPES, recorded, shape

from htkwrap.core.coding import Coding
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import LOG_ZERO, Network, Segments
from htkwrap.hmm.builtin import estimation
from htkwrap.hmm.builtin.coding import Coder
from htkwrap.hmm.builtin.engine import BuiltinEngine, _accumulate
from htkwrap.htk.macros import read_macros, write_macros
from htkwrap.htk.mlf import read_mlf
from htkwrap.htk.parameters import read_parameters, write_parameters
from htkwrap.htk.scripts import Script, read_script
from htkwrap.runtime.workers import Workers

ENGINE = BuiltinEngine(Workers())
HALF_AN_HOUR = 180_000  # frames: the longest file that HVite is known to survive


class Refusal(Exception):
    pass


class Crash(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Refusal(complaint)


def start(command, folder):
    """In place of the driver's one function that starts a process."""
    if command[1:] == ["-V"]:
        return 0, recorded("-V").output.replace("3.4.1", "stand-in")
    try:
        require(shape(command) in SHAPES, "no command of this shape is on record")
        return 0, getattr(Tool(command[1:], folder), Path(command[0]).name.lower())() or ""
    except (Refusal, FileNotFoundError) as error:
        return 1, f"  ERROR [+9999]  stand-in: {error}\n"
    except Crash:
        return -11, ""


def safe(name):
    require(
        re.fullmatch(r"(\.\./(\d\d_)?|\./)?[a-z][a-z0-9_./]{0,60}|new/HER\d+\.acc", name),
        f"unsafe name {name}",
    )
    return name


class Tool:
    def __init__(self, words, folder):
        self.folder, self.options, words = folder, {}, list(words)
        while words and words[0].startswith("-"):
            flag = words.pop(0)
            self.options[flag[1]] = flag in ("-a", "-m") or words.pop(0)
        self.arguments = words

    def hcopy(self):
        settings = self.settings()
        require(settings["SOURCEFORMAT"] == "WAV", "not a WAV configuration")
        given = {key: settings[name] for name, key in SETTINGS.items() if name in settings}
        for source, target in map(str.split, self.lines(self.options["S"])):
            with wave.open(str(self.path(source))) as file:
                require((file.getnchannels(), file.getsampwidth()) == (1, 2), f"{source} is not 16-bit mono")
                rate, samples = file.getframerate(), np.frombuffer(file.readframes(-1), np.int16).copy()
            # The stock build's sample period is a little too long wherever it is no whole number.
            period = 1e7 / rate * (1 + 1e-15 * bool(10**7 % rate))
            window, hop = (int(float(settings[key]) / period) for key in ("WINDOWSIZE", "TARGETRATE"))
            low, high = (float(settings.get(key, -1)) for key in ("LOFREQ", "HIFREQ"))
            require(low <= high <= 0.5e7 / period, "bad band edges (+6371)")
            require(len(samples) >= window, f"{source} is shorter than a window")
            coding = Coding.model_validate(
                given | {"window": (window + 0.5) / rate, "hop": (hop + 0.5) / rate}
            )
            period = int(float(settings["TARGETRATE"]))
            write_parameters(self.path(target), Coder(coding, rate)(samples), coding.kind, period)

    def hinit(self):
        proto = read_macros(self.path(self.arguments[0]))
        macros = self.path(self.options["H"]).read_text()
        require(macros.startswith("~o") and "#" not in macros, "malformed macros")
        proto = replace(
            proto, names=(safe(self.options["o"]),), floor=macros.split("<Variance>")[1].split()[1:]
        )
        frames = self.frames(proto)
        rows = [
            (index, label.start // self.period, min(label.end // self.period + 1, length), 0)
            for index, (labels, length) in enumerate(zip(self.labels(frames), frames.lengths, strict=True))
            for label in labels
            if label.name == self.options["l"]
        ]
        rows = [row for row in rows if row[2] - row[1] >= proto.states]
        require(len(rows) >= 3, "too few examples")
        trained = ENGINE.initialise(proto, frames, Segments.from_rows(rows))
        write_macros(self.path(f"{self.options['M']}/{self.options['o']}"), trained)
        return f"{len(rows)} Observation Sequences Loaded\n"

    def hhed(self):
        names = self.lines(self.arguments[1])
        if "d" in self.options:
            texts = [self.path(f"{self.options['d']}/{name}").read_text() for name in names]
            self.path(self.options["w"]).write_text(
                texts[0] + "".join(text[text.index("~h") :] for text in texts[1:])
            )
            return recorded("HHEd", "-d").output
        models = self.models(self.arguments[1])
        for edit in read_script(self.path(self.arguments[0])).edits:
            patterns = {pattern for item in edit.items for pattern in item.patterns}
            require(patterns <= {"*", *names}, f"no models {patterns}")
            if edit.command == "MU":
                dead = models.count_slots() - models.count_gaussians()
                require(dead.max() < 3, "the heaviest Gaussian is dead (+2697)")
            if edit.command != "TR":  # which stands for the commands that only HHEd has
                models = ENGINE.edit(models, Script((edit,)))
        return self.save(models)

    def herest(self):
        models, part = self.models(self.arguments[0]), self.options.get("p")
        settings = self.settings() if "C" in self.options else {}
        require("SOURCEFORMAT" not in settings, "only HCopy may see SOURCEFORMAT")
        if part == "0":
            parts = [pickle.loads(self.path(name).read_bytes()) for name in self.arguments[1:]]
        else:
            frames = self.frames(models)
            sums, score = _accumulate(Workers(), models, frames, self.transcripts(models, frames))
            parts = [(sums.sums, sums.examples, sums.moves, score, frames.lengths.sum(), sums.centre)]
            if part:
                self.path(f"{self.options['M']}/HER{part}.acc").write_bytes(pickle.dumps(parts[0]))
                return ""
        sums, examples, moves, score, count, _ = map(sum, zip(*parts, strict=True))
        statistics = estimation.Accumulators(sums, parts[0][-1], examples, moves)
        if "u" in self.options:
            self.save(estimation.adapt_means(models, statistics, float(settings["HMAP: MAPTAU"])))
        else:
            self.save(estimation.maximise(models, statistics))
        return f"average log prob per frame = {score / count:e}\n - total frames seen     = {count:e}\n"

    def hvite(self):
        models = self.models(self.arguments[1])
        require("w" not in self.options or not models.tees.any(), "a word can be passed over (+8522)")
        if "m" in self.options:
            return self.words(models)
        require(self.lines(self.arguments[0]) == sorted(f"{n} {n}" for n in models.names), "bad dictionary")
        frames = self.frames(models)
        if frames.lengths.max() > HALF_AN_HOUR:
            raise Crash
        frames = frames.take(
            np.flatnonzero(frames.lengths >= models.count_fewest_frames().min())
        )  # left out in silence
        if "a" in self.options:
            found = ENGINE.align(models, frames, self.transcripts(models, frames))
            scores = found.score
        else:
            network = self.network(models)
            found = ENGINE.decode(models, frames, network)
            previous = np.where(found.start == 0, 0, np.roll(found.label, 1) + 1)
            scores = found.score + network.costs()[previous, found.label]
        found, lines = replace(found, score=scores / found.lengths), ["#!MLF!#"]
        for index, name in enumerate(frames.names):
            own = found.select_utterance(index)
            rows = zip(own.start * self.period, own.stop * self.period, own.label, own.score, strict=True)
            lines += [f'"*/{name}.rec"', *(f"{a} {b} {models.names[m]} {s:f}" for a, b, m, s in rows), "."]
        self.path(self.options["i"]).write_text("\n".join(lines) + "\n")
        return None

    def words(self, models):
        frames, entries, lines = self.frames(models), {}, ["#!MLF!#"]
        for word, *phones in map(str.split, self.lines(self.arguments[0])):
            entries.setdefault(word, []).append([models.names.index(phone) for phone in phones])
            require(not models.tees[entries[word][-1]].all(), "a word can be passed over (+8522)")
        labels = self.labels(frames)
        found, places = ENGINE.align_words(
            models, frames, [[entries[each.name] for each in own] for own in labels]
        )
        for index, name in enumerate(frames.names):
            own, at = found.select_utterance(index), places[found.utterance == index]
            words = [
                f" {labels[index][place].name}" * int(new)
                for place, new in zip(at, np.diff(at, prepend=-1) > 0, strict=True)
            ]
            rows = zip(
                own.start * self.period, own.stop * self.period, own.label, own.score, words, strict=True
            )
            lines += [
                f'"*/{name}.rec"',
                *(f"{a} {b} {models.names[m]} {s:f}{w}" for a, b, m, s, w in rows),
                ".",
            ]
        self.path(self.options["i"]).write_text("\n".join(lines) + "\n")

    def path(self, name):
        """No folder is ever made."""
        return self.folder / safe(name)

    def lines(self, name):
        return self.path(name).read_text().splitlines()

    def settings(self):
        lines = (line.partition("#")[0].strip() for line in self.lines(self.options["C"]))
        pairs = (line.split(" = ") for line in lines if line)
        # Without a decimal point, a number ends where its digits do.
        return {name: re.sub(r"^(\d+)e.*", r"\1", value) for name, value in pairs}

    def models(self, listing):
        models = read_macros(self.path(self.options["H"]))
        require(sorted(map(safe, models.names)) == sorted(self.lines(listing)), "other models than listed")
        return models

    def save(self, models):
        """Under the input's base name, and in another order, for nothing promises HTK's."""
        target = self.path(f"{self.options['M']}/{Path(self.options['H']).name}")
        write_macros(target, models.take(range(len(models.names))[::-1]))

    def frames(self, models):
        paths = [self.path(line) for line in self.lines(self.options["S"])]
        files = [read_parameters(path) for path in paths]
        self.period = files[0].period
        kinds = {(file.kind, file.frames.shape[1], file.period) for file in files}
        require(kinds == {(models.kind, len(models.floor), self.period)}, "features of another kind")
        frames = Frames.from_arrays([file.frames for file in files], models.kind)
        return replace(frames, names=np.array([path.stem for path in paths]))

    def labels(self, frames):
        entries = read_mlf(self.path(self.options["I"]))
        require(all(entries.get(name) for name in frames.names), "a file has no labels")
        return [entries[name] for name in frames.names]

    def transcripts(self, models, frames):
        rows, shortest = [], models.count_fewest_frames()
        for index, labels in enumerate(self.labels(frames)):
            require(all(label.name in models.names for label in labels), "a label has no model")
            require(
                sum(shortest[models.names.index(each.name)] for each in labels) <= frames.lengths[index],
                f"{frames.names[index]} is short",
            )
            rows += [(index, 0, 0, models.names.index(label.name)) for label in labels]
        return Segments.from_rows(rows)

    def network(self, models):
        weight, penalty = float(self.options.get("s", 1)), float(self.options.get("p", 0))
        require(0 <= weight <= 1000 and abs(penalty) <= 1000, "an option is out of range")
        text = self.path(self.options["w"]).read_text()
        words, arcs = re.findall(r"I=\d+ W=(\S+)", text), re.findall(r"S=(\d+) E=(\d+) l=(\S+)", text)
        require(f"N={len(words)} L={len(arcs)}\n" in text, "the network's counts are wrong")
        scores = np.full((1 + len(models.names), len(models.names)), LOG_ZERO)
        for first, second, score in arcs:
            if (word := words[int(second)]) != "!NULL":
                row = 1 + models.names.index(words[int(first)]) if int(first) else 0
                scores[row, models.names.index(word)] = float(score)
        return Network(scores, weight, penalty)
