from collections import Counter

import pytest
import soundfile
from corpus_checks import read

from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.measures.settings import BUSSO_BROAD, Reference


def test_the_reference_covers_every_class(tmp_path):
    SYNTHETIC["demo_reference"](tmp_path)
    utterances = read("timit", tmp_path, Reference)
    assert Counter(u.held_out for u in utterances) == {False: 36, True: 12}
    phones = Counter(phone.label for u in utterances if not u.held_out for phone in u.phones)
    assert all(sum(phones[name] for name in names.split()) >= 50 for names in BUSSO_BROAD.values())
    assert all(u.phones[-1].end == soundfile.info(u.clips[0].path).duration for u in utterances)


def test_the_emotions_are_balanced_and_the_same_every_time(tmp_path):
    copies = []
    for folder in (tmp_path / "a", tmp_path / "b"):
        SYNTHETIC["demo_emotions"](folder)
        utterances = read("csv", folder)
        copies.append([u.clips[0].path.read_bytes() for u in utterances])
    assert list(Counter((u.speaker, u.emotion) for u in utterances).values()) == [5] * 24
    assert copies[0] == copies[1]


def test_the_sequences_rows_fill_their_recordings(tmp_path):
    SYNTHETIC["demo_sequences"](tmp_path)
    clips = [u.clips[0] for u in read("csv", tmp_path)]
    assert Counter(Counter(clip.path for clip in clips).values()) == {1: 48, 2: 30, 3: 18}
    for path, end in {clip.path: clip.end for clip in clips}.items():
        assert end == pytest.approx(soundfile.info(path).duration)
