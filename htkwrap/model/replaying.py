"""Prepares new audio and a saved model's HMMs so that plain HTK gives the scores that the model would."""

from collections.abc import Iterator
from pathlib import Path

from htkwrap.core.errors import Findings, InputError
from htkwrap.data.dataset import Dataset
from htkwrap.formats.files import make_file_names
from htkwrap.hmm.replay import write_steps
from htkwrap.hmm.steps import HmmHistory
from htkwrap.measures.neutral import NeutralModel
from htkwrap.model.model import Model
from htkwrap.recordings.inputs import Audio, find_speech, list_inputs, make_dataset
from htkwrap.runtime.context import use_scratch_cache
from htkwrap.sequence.system import SequenceSystem


def write_replays(model: Model, audio: Audio, folder: Path) -> list[Path]:
    """Write a folder of steps for each of the model's sets of HMMs, and return their scripts."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not empty, so it is left alone. Choose another with --out.")
    model.check_coding()
    scripts, findings = [], Findings()
    with use_scratch_cache():
        inputs = find_speech(
            list_inputs(audio, None), model.rate, model.telephone, next(iter(model.systems.values()))
        )
        for part in inputs:
            if part.problem or not part.has_speech:
                findings.add_fault(part.file, part.problem or "it has no speech")
        findings.stop_on_faults()
        for name, history in _list_histories(model, make_dataset(inputs, model.rate)):
            write_steps(folder / name, history, model.rate, with_inputs=True)
            scripts.append(folder / name / "replay.sh")
    if not scripts:
        raise InputError("This model has no HMMs, so there is nothing for HTK to do.")
    return scripts


def _list_histories(model: Model, data: Dataset) -> Iterator[tuple[str, HmmHistory]]:
    """Yield how each set of HMMs decodes the audio, under the name that its macro file has."""
    for name, system in model.systems.items():
        [stem] = make_file_names([name])
        if isinstance(system, SequenceSystem):
            yield stem, system.record_decoding(data.speech)
            continue
        for measure in system.measures:
            if isinstance(measure, NeutralModel):
                [stream] = make_file_names([measure.prefix.rstrip(".")])
                yield (
                    ".".join(dict.fromkeys(filter(None, [stem, stream]))),
                    measure.record_steps(data).fold_gain(),
                )
