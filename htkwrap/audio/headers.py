"""Reads audio files' headers, to find where plain samples lie and whether all of a file's bytes are there.

FFmpeg believes a size that is too small and passes over one that is too large, both without a word. Where
each block of a file says where the next one lies, it takes a damaged block for the end, or skips its time.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkwrap.core.errors import InputError

UNKNOWN_SIZE = 0x7F000000  # from here up, a size only says that the file was written to a pipe
LARGEST_OGG_PAGE = 65307
MOST_PADDING = 1 << 20  # bytes of zeros after the samples that are not taken for silence
TRUNCATED = "truncated: it is shorter than its header says"
SAVE_AGAIN = "Save it again as WAV or FLAC to use what is left"
LONGEST_TRAILER = 512  # bytes after a file's last block that are too few to be lost audio
MP3_SLACK = 256  # bytes: some encoders count a closing tag, which others then remove
CHUNK_NAME = re.compile(rb"[\w ]{4}")
_TAGS = (b"LIST", b"id3 ", b"ID3", b"TAG", b"APETAGEX")
# Xing's flags say that the counts of frames and of bytes follow; Fraunhofer's tag always has both.
_MP3_COUNTS = re.compile(
    rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f](.{4})(.{4})|VBRI.{6}(.{4})(.{4})", re.DOTALL
)
_MIRRORED_BYTES = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")

MOST_CHUNKS = 32
SPHERE_HEADER = 1024  # bytes
EXTENSIBLE = 0xFFFE  # a WAV file's codec is then named further on


class UnusableAudio(InputError):
    """A file's bytes are faulty, and so are those of every copy. The message does not name the file."""


class Patch(NamedTuple):
    """Bytes that the decoder is to see in place of the file's own."""

    position: int = 0
    data: bytes = b""


class Mp3Counts(NamedTuple):
    """Where an MP3 file's audio lies, and how many packets it has, as far as its header says."""

    start: int  # in bytes, after an ID3 tag
    end: int = 0
    packets: int = 0


def check_sizes(file: BinaryIO) -> Patch:
    """Refuse a file that was cut short or whose blocks are broken, and correct a size that hides samples."""
    size, head = file.seek(0, 2), read_at(file, 0, 64)
    if not head:
        raise UnusableAudio("an empty file")
    if head.startswith(b"version https://git-lfs"):
        raise UnusableAudio("a Git LFS stub, not audio. Run git lfs pull")
    match head[:4], head[8:12]:
        case b"RIFF", b"WAVE":
            return _check_samples_chunk(file, size, b"data", "little")
        case (b"RIFX", b"WAVE") | (b"FORM", b"AIFF" | b"AIFC"):
            return _check_samples_chunk(file, size, b"data" if head[0:1] == b"R" else b"SSND", "big")
        case b"RIFF", b"AVI ":
            _check_avi_chunks(file, size)
            short = size < int.from_bytes(head[4:8], "little") < UNKNOWN_SIZE
        case b"RF64", b"WAVE":
            short = size + 8 < int.from_bytes(head[20:28], "little", signed=True)
        case b"riff", _:  # Wave64
            short = size + 8 < int.from_bytes(head[16:24], "little") < 1 << 62
        case b"Crea", b" Voi":
            _check_voc_blocks(file, size, start=int.from_bytes(head[20:22], "little"))
            short = False
        case b"OggS", _:
            _check_first_ogg_pages(file, size)
            short = _is_ogg_truncated(read_at(file, max(0, size - LARGEST_OGG_PAGE), LARGEST_OGG_PAGE))
        case b"\x1aE\xdf\xa3", _:
            short = size < _read_matroska_size(head)
        case b"0&\xb2u", _:  # Windows Media
            properties = read_at(file, 0, 1 << 16).partition(_ASF_PROPERTIES)[2]
            short = size < int.from_bytes(properties[24:32], "little") < UNKNOWN_SIZE
        case _ if head[4:8] == b"ftyp":
            _check_mp4_boxes(file, size)
            short = False
        case _:
            short = size + MP3_SLACK < read_mp3_counts(file).end
    if short:
        raise UnusableAudio(TRUNCATED)
    return Patch()


def _check_samples_chunk(file: BinaryIO, size: int, name: bytes, order: Literal["little", "big"]) -> Patch:
    start, stated = next(
        ((at, length) for chunk, at, length in walk_chunks(file, order) if chunk == name), (0, 0)
    )
    if not start:
        return Patch()
    end = start + stated
    if end > size:
        # Some writers count the header among the samples, and others get only the outer size right.
        whole = end - size <= start or int.from_bytes(read_at(file, 4, 4), order) == size - 8
        if not whole and stated < UNKNOWN_SIZE:
            raise UnusableAudio(TRUNCATED)
    elif _holds_no_samples(file, end, size, order) or (
        stated % 2 and _holds_no_samples(file, end + 1, size, order)
    ):
        return Patch()
    return Patch(start - 4, min(size - start, 0xFFFFFFFF).to_bytes(4, order))


def walk_chunks(file: BinaryIO, order: Literal["little", "big"]) -> Iterator[tuple[bytes, int, int]]:
    """Yield each chunk's name, where its content starts, and its stated size."""
    position = 12
    while len(header := read_at(file, position, 8)) == 8 and any(header):
        stated = int.from_bytes(header[4:], order)
        yield header[:4], position + 8, stated
        position += 8 + stated + stated % 2


def _holds_no_samples(file: BinaryIO, start: int, size: int, order: Literal["little", "big"]) -> bool:
    """Tell whether everything from `start` on is another chunk, a tag or padding."""
    header = read_at(file, start, 12)
    if header[:4] == b"RIFF" and header[8:] == b"WAVE":
        raise UnusableAudio("several WAV files joined byte by byte. Join them in an audio editor")
    fits = start + 8 + int.from_bytes(header[4:8], order) <= size + 1
    if len(header) < 8 or header.startswith(_TAGS) or (CHUNK_NAME.match(header) and fits):
        return True
    return size - start <= MOST_PADDING and not read_at(file, start, MOST_PADDING).strip(b"\0")


def _is_ogg_truncated(tail: bytes) -> bool:
    """Tell whether the last page is incomplete.

    Its end-of-stream flag proves nothing: voice messages lack it.
    """
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _read_matroska_size(head: bytes) -> int:
    """Read where the segment ends. It is 0 if the file was recorded live, and does not say."""
    field = head.partition(b"\x18\x53\x80\x67")[2]
    width = 9 - field[0].bit_length() if field else 0  # a number's leading zeros give its width
    unknown = (1 << 7 * width) - 1
    stated = int.from_bytes(field[:width]) & unknown
    return 0 if stated == unknown else len(head) - len(field) + width + stated


def read_mp3_counts(file: BinaryIO) -> Mp3Counts:
    """Read the counts from the tag in an MP3 file's first frame.

    Without that tag, only the start is known.
    """
    head = read_at(file, 0, 10)
    id3_size = sum(byte << 7 * (3 - place) for place, byte in enumerate(head[6:]))
    start = 10 + id3_size if head.startswith(b"ID3") else 0
    frame = read_at(file, start, 64)
    if not frame.startswith(b"\xff") or not (tag := _MP3_COUNTS.search(frame)):
        return Mp3Counts(start)
    return Mp3Counts(start, start + int.from_bytes(tag[2] or tag[3]), int.from_bytes(tag[1] or tag[4]))


def _check_mp4_boxes(file: BinaryIO, size: int) -> None:
    """Refuse a file whose last box is incomplete, or whose fragments cannot be followed to its end."""
    position = 0
    is_fragmented = False
    while len(header := read_at(file, position, 16)) >= 8:
        name = header[4:8]
        stated = int.from_bytes(header[:4])
        if stated == 1:  # a size of 64 bits follows the name
            stated = int.from_bytes(header[8:])
        if stated == 0 and name == b"mdat":  # it runs to the end of the file
            return
        if position + stated > size and name in (b"mdat", b"moov", b"moof"):
            raise UnusableAudio(TRUNCATED)
        if not 8 <= stated <= size - position or not CHUNK_NAME.match(name):
            break
        if name == b"moov":
            is_fragmented = _has_box(file, b"mvex", position + 8, position + stated)
        position += stated
    # Any other file has one index of all its packets, so what follows its boxes does not matter.
    if is_fragmented:
        _check_nothing_follows(file, position, size)


def _has_box(file: BinaryIO, name: bytes, position: int, end: int) -> bool:
    while position < end and len(header := read_at(file, position, 8)) == 8:
        if header[4:] == name:
            return True
        position += max(8, int.from_bytes(header[:4]))
    return False


def _check_avi_chunks(file: BinaryIO, size: int) -> None:
    """Refuse broken chunks in a file that was written to a pipe: it has no index or length to show a loss."""
    position = 0
    while CHUNK_NAME.match(header := read_at(file, position, 8)):
        stated = int.from_bytes(header[4:], "little")
        if header[:4] in (b"RIFF", b"LIST") and stated >= UNKNOWN_SIZE:
            position += 12  # into it, past its type
        elif header[:4] == b"RIFF":
            return
        else:
            position += 8 + stated + stated % 2
    _check_nothing_follows(file, position, size)


def _check_voc_blocks(file: BinaryIO, size: int, start: int) -> None:
    """Follow the blocks of a Creative Voice file, which have a type from 1 to 9 and then their size."""
    position = start
    while len(header := read_at(file, position, 4)) == 4 and 1 <= header[0] <= 9:
        position += 4 + int.from_bytes(header[1:], "little")
    _check_nothing_follows(file, position, size)


def _check_nothing_follows(file: BinaryIO, end: int, size: int) -> None:
    """Refuse a file that holds more than a tag after `end`, where its last intact block ends."""
    if size - end > LONGEST_TRAILER and not read_at(file, end, 8).startswith(_TAGS):
        raise UnusableAudio(
            f"damaged: its structure breaks off after {end:,} of {size:,} bytes. {SAVE_AGAIN}"
        )


def _check_first_ogg_pages(file: BinaryIO, size: int) -> None:
    """Refuse damage up to the first page with a time. An Ogg file may start at any, so a loss won't show."""
    position = 0
    while len(header := read_at(file, position, 27)) == 27:
        segments = read_at(file, position + 27, header[26])
        page = read_at(file, position, 27 + header[26] + sum(segments))
        position += len(page)
        if position == size:  # the last page, which is checked for truncation
            return
        if not page.startswith(b"OggS") or not _has_right_checksum(page):
            raise UnusableAudio(f"damaged at its start, so its times are unknown. {SAVE_AGAIN}")
        if int.from_bytes(header[6:14], "little", signed=True) > 0:
            return


def _has_right_checksum(page: bytes) -> bool:
    """Check an Ogg page's CRC. It is zlib's with the bits in the other order, and without its inversions."""
    blanked = page[:22] + bytes(4) + page[26:]
    mirrored = zlib.crc32(blanked.translate(_MIRRORED_BYTES), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return mirrored.to_bytes(4, "big").translate(_MIRRORED_BYTES) == page[22:26]


def read_at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


class Layout(NamedTuple):
    """Where a plain file's 16-bit samples lie."""

    start: int  # in bytes
    size: int  # in bytes
    channels: int
    rate: int

    @property
    def length(self) -> int:
        """The number of samples in each channel."""
        return self.size // (2 * self.channels)

    def read(self, file: BinaryIO, first: int, stop: int) -> NDArray[np.int16]:
        """Read the samples from `first` up to `stop`, as (samples, channels)."""
        step, count = 2 * self.channels, max(0, min(stop, self.length) - first)
        data = read_at(file, self.start + first * step, count * step)
        return np.frombuffer(data, "<i2").reshape(-1, self.channels)


def locate_plain_samples(file: BinaryIO) -> Layout | None:
    """Find the samples of a plain 16-bit WAV or SPHERE file. Any other file gives None.

    The header must account for every byte. Reading such a file is many times quicker than through FFmpeg.
    """
    head, size = read_at(file, 0, SPHERE_HEADER), file.seek(0, 2)
    is_wave = head[:4] == b"RIFF" and head[8:12] == b"WAVE"
    layout = _parse_wave_header(file, size) if is_wave else _parse_sphere_header(head, size)
    return layout if layout and layout.channels and not layout.size % (2 * layout.channels) else None


def _parse_wave_header(file: BinaryIO, file_size: int) -> Layout | None:
    chunks, end = {}, 0
    for name, start, size in islice(walk_chunks(file, "little"), MOST_CHUNKS):
        if name == b"RIFF" or not CHUNK_NAME.match(name):
            return None
        chunks[name], end = (start, size), start + size
    start, size = chunks.get(b"fmt ", (0, 0))
    if size < 16 or end != file_size or b"data" not in chunks:
        return None
    fields = read_at(file, start, 26)
    codec, channels, rate, step, bits = struct.unpack_from("<HHI4xHH", fields)
    is_pcm = codec == 1 or (codec == EXTENSIBLE and fields[24:] == b"\1\0")
    return Layout(*chunks[b"data"], channels, rate) if is_pcm and (bits, step) == (16, 2 * channels) else None


def _parse_sphere_header(head: bytes, file_size: int) -> Layout | None:
    if not head.startswith(b"NIST_1A\n   1024\n"):
        return None
    fields = dict(re.findall(rb"(\w+) -\w+ (\S+)\n", head))
    coding = [
        fields.get(b"sample_coding", b"pcm"),
        fields.get(b"sample_n_bytes"),
        fields.get(b"sample_byte_format"),
    ]
    numbers = [fields.get(name, b"") for name in (b"sample_count", b"channel_count", b"sample_rate")]
    if coding != [b"pcm", b"2", b"01"] or not all(map(bytes.isdigit, numbers)):
        return None
    count, channels, rate = map(int, numbers)
    size = 2 * count * channels
    return Layout(SPHERE_HEADER, size, channels, rate) if SPHERE_HEADER + size == file_size else None
