"""An interview of synthetic speech, and a model for it."""

import numpy as np
import soundfile
from own_study import cli
from turn_files import rttm

import htkwrap

RATE = 16000
NAMES = {"f3": "Zoë", "m3": "Ben"}


def train_on_others(data, folder):
    """Make a run that has heard neither person of the interview."""
    data[~np.isin(data["speaker"], list(NAMES))].to_frame()[["path", "speaker", "emotion"]].to_csv(
        folder / "labels.csv"
    )
    keys = {
        "measures": ["spectral", "voice_quality"],
        "tasks": {"four": "all"},
        "targets": ["arousal", "valence"],
    }
    corpus, classifier = {"format": "csv", "path": str(folder / "labels.csv")}, {"name": "fused"}
    recipe = keys | {
        "corpus": corpus,
        "classifier": classifier,
        "protocols": {"speaker_out": {"split": "speaker"}},
    }
    htkwrap.run(recipe, out=folder / "run", engine="builtin", jobs=1)
    return folder / "run"


def export_tiers(model, audio, turns, out, format="textgrid"):
    return cli("predict", model, audio, "--turns", turns, "--format", format, "--out", out, "--jobs", 1)


class Interview:
    """Two people take turns, with no pause between them."""

    def __init__(self, data, folder, count):
        own = [np.flatnonzero(data["speaker"] == name)[:: 20 // count][:count] for name in NAMES]
        self.items = data[np.column_stack(own).ravel()]
        self.waves = [wave[: len(wave) // 16 * 16] for wave in map(self.items.waveform, range(2 * count))]
        edges = np.cumsum([0, *map(len, self.waves)]) / RATE
        self.turns = [
            (edges[n], edges[n + 1], NAMES[each], f"I said: this is turn {n} of mine")
            for n, each in enumerate(self.items["speaker"])
        ]
        folder.mkdir(exist_ok=True)
        self.audio, self.rttm = folder / "talk.wav", folder / "talk.rttm"
        soundfile.write(self.audio, np.concatenate(self.waves), RATE)
        self.rttm.write_text(rttm(self.turns), "utf-8")
