"""Kaldi on the same audio, frames and models. Its programs run from and to files."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
from measuring import best_time, watched

PROGRAM = shutil.which("gmm-compute-likes", path=os.environ.get("KALDI_BIN")) or shutil.which(
    "gmm-compute-likes"
)
ONE_CORE = os.environ | dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"], "1")


def coding(folder, files):
    """Seconds and peak MB. Without dither, which would only slow Kaldi down."""
    (folder / "wav.scp").write_text("".join(f"u{n} {path}\n" for n, path in enumerate(files)))
    return _timed(folder, "compute-mfcc-feats --dither=0 --num-mel-bins=26 scp:wav.scp ark:mfcc.ark")


def likelihoods(folder, models, frames):
    """Seconds and peak MB for every state's likelihood of every frame, with no search."""
    with (folder / "frames.ark").open("wb") as file:
        for n, rows in enumerate(frames):
            file.write(
                f"u{n} ".encode()
                + b"\0BFM "
                + struct.pack("<bibi", 4, len(rows), 4, rows.shape[1])
                + rows.tobytes()
            )
    _write_model(folder, models)
    return _timed(folder, "gmm-compute-likes binary.mdl ark:frames.ark ark:likes.ark")


def _write_model(folder, models):
    phones = " ".join(str(n + 1) for n in range(len(models.names)))
    states = "".join(
        f"<State> {s} <PdfClass> {s} <Transition> {s} 0.5 <Transition> {s + 1} 0.5 </State>\n"
        for s in range(models.states)
    )
    (folder / "topo").write_text(
        f"<Topology> <TopologyEntry> <ForPhones> {phones} </ForPhones>\n{states}"
        f"<State> {models.states} </State> </TopologyEntry> </Topology>\n"
    )
    _run(folder, f"gmm-init-mono --binary=false topo {len(models.floor)} flat.mdl tree")
    parts = [(folder / "flat.mdl").read_text().partition("<DiagGMM>")[0]]
    for state in np.ndindex(models.weights.shape[:2]):
        precisions = 1 / models.variances[state]
        parts.append(
            f"<DiagGMM> <WEIGHTS> {_text([models.weights[state].clip(1e-6)])} <MEANS_INVVARS> "
            f"{_text(models.means[state] * precisions)} <INV_VARS> {_text(precisions)} </DiagGMM>\n"
        )
    (folder / "text.mdl").write_text("".join(parts))
    _run(folder, "gmm-copy text.mdl binary.mdl")


def _text(matrix):
    return "[ " + "\n".join(" ".join(map(str, row)) for row in matrix) + " ]\n"


def _command(line):
    name, *arguments = line.split()
    return [Path(PROGRAM).absolute().with_name(name), *arguments]


def _run(folder, line):
    subprocess.run(_command(line), cwd=folder, env=ONE_CORE, check=True, capture_output=True)


def _timed(folder, line):
    once, _, peak, *_ = watched(_command(line), cwd=folder, env=ONE_CORE)
    return min(once, best_time(lambda: _run(folder, line), 4 if once < 2 else 1)), peak
