"""Reads and writes HTK's parameter files: a header of 12 bytes, then big-endian frames."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.core.arrays import Floats
from htkwrap.core.errors import InputError
from htkwrap.formats.files import Location, read_bytes, write_bytes

BASES = {"LPC": 1, "LPREFC": 2, "LPCEPSTRA": 3, "MFCC": 6, "FBANK": 7, "MELSPEC": 8, "USER": 9, "PLP": 11}
QUALIFIERS = {"0": 0o20000, "E": 0o100, "N": 0o200, "D": 0o400, "A": 0o1000, "T": 0o100000, "Z": 0o4000}
_COMPRESSED, _CHECKSUM = 0o2000, 0o10000
_HEADER = struct.Struct(">iihH")
TEN_MILLISECONDS = 100_000
WIDEST = 8191  # dimensions; the header counts a frame's bytes in 15 bits


class Parameters(NamedTuple):
    """The content of a parameter file, as `read_parameters` returns it.

    Args:
        frames: The features, as (frames, dimensions).
        kind: HTK's name for them, such as `MFCC_0_D_A`.
        period: The time from one frame to the next, in units of 100 ns.

    >>> import numpy as np
    >>> from htkwrap import htk
    >>> htk.write_parameters("take.fea", *htk.Parameters(np.zeros((50, 13)), "MFCC_0"))
    """

    frames: Floats  # (frames, dimensions)
    kind: str  # such as MFCC_0_D_A
    period: int = TEN_MILLISECONDS  # from frame to frame, in units of 100 ns


def encode_kind(kind: str) -> int:
    """Turn a kind such as `MFCC_0_D` into the number that stands for it in a header."""
    base, *qualifiers = str(kind).upper().split("_")
    features = set(qualifiers) - {"C", "K"}  # these two say only how a file is stored
    if base not in BASES or not features <= QUALIFIERS.keys():
        raise InputError(
            f"'{kind}' is no kind of HTK's: one of {', '.join(BASES)}, with any of _{' _'.join(QUALIFIERS)}."
        )
    return BASES[base] + sum(QUALIFIERS[qualifier] for qualifier in features)


def decode_kind(code: int) -> str:
    """Turn a header's number back into the name of its kind."""
    base = {value: name for name, value in BASES.items()}[code & 0o77]
    return "_".join([base, *(qualifier for qualifier, bit in QUALIFIERS.items() if code & bit)])


def write_parameters(
    path: Location, frames: ArrayLike, kind: str = "USER", period: int = TEN_MILLISECONDS
) -> None:
    """Write frames as a parameter file that HTK's tools can read.

    Args:
        path: The file to write.
        frames: The features, as (frames, dimensions).
        kind: HTK's name for them, such as `MFCC_0_D_A`.
        period: The time from one frame to the next, in units of 100 ns.

    >>> import numpy as np
    >>> from htkwrap import htk
    >>> htk.write_parameters("take.fea", np.zeros((50, 13)), kind="MFCC_0")
    """
    rows = np.asarray(frames)
    if rows.ndim != 2 or rows.dtype.kind not in "fiu" or not 0 < rows.shape[1] <= WIDEST:
        raise InputError(
            f"{path}: frames are numbers in (frames, 1 to {WIDEST} dimensions), "
            f"not {rows.dtype} in {rows.shape}."
        )
    if not 1 <= period < 2**31:
        raise InputError(f"{path}: the period is in units of 100 ns, 100000 for 10 ms, and not {period}.")
    header = _HEADER.pack(len(rows), int(period), 4 * rows.shape[1], encode_kind(kind))
    write_bytes(path, header + rows.astype(">f4").tobytes())


def read_parameters(path: Location) -> Parameters:
    """Read a parameter file, whether it is plain, compressed or has a checksum.

    Args:
        path: The file.

    Returns:
        Its `frames`, `kind` and `period`.

    >>> import numpy as np
    >>> from htkwrap import htk
    >>> htk.write_parameters("take.fea", np.zeros((50, 13)), kind="MFCC_0")
    >>> frames, kind, period = htk.read_parameters("take.fea")
    >>> frames.shape, kind, period
    ((50, 13), 'MFCC_0', 100000)
    """
    data = read_bytes(path)
    count, period, width, code = _HEADER.unpack_from(data.ljust(_HEADER.size))
    item, scale_rows = (2, 4) if code & _COMPRESSED else (4, 0)
    if code & 0o77 not in BASES.values() or width <= 0 or width % item or count < scale_rows:
        raise InputError(f"{path}: not an HTK parameter file")
    expected = _HEADER.size + count * width + 2 * bool(code & _CHECKSUM)
    if len(data) != expected:
        raise InputError(f"{path}: its header promises {expected} bytes, but it has {len(data)}")
    frames = np.frombuffer(data, ">i2" if scale_rows else ">f4", count * width // item, _HEADER.size)
    frames = frames.reshape(count, width // item)
    if scale_rows:
        scale, offset = np.frombuffer(data, ">f4", width, _HEADER.size).reshape(2, -1)
        with np.errstate(all="ignore"):
            frames = (frames[scale_rows:] + offset) / scale
    return Parameters(frames.astype(np.float32), decode_kind(code), period)
