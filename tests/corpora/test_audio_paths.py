"""From a table's or a Kaldi folder's names to the audio."""

import pytest
from corpus_checks import examine, faults, lay, read, table, tone

from htkwrap.core.errors import InputError
from htkwrap.data.readers.kaldi import Conversion, parse_conversion


def resolved(folder, files, cells, **keys):
    """Each row's file, or None where there is none."""
    lay(folder, *files)
    utterances = read("csv", table(folder, "path,emotion", *(f"{cell},joy" for cell in cells)), **keys)
    paths = [u.clips[0].path for u in sorted(utterances, key=lambda u: u.origin)]
    return [path.relative_to(folder).as_posix() if path.is_file() else None for path in paths]


@pytest.mark.parametrize(
    ("files", "cells", "keys"),
    [
        (["a.wav", "take 1.2.flac"], ["a", "take 1.2"], {}),
        (["Wav/A.WAV", "Wav/b.wav"], ["wav\\a.wav", "WAV/B"], {}),
        (["x/a.wav", "x/b.wav"], ["a.wav", "b"], {"audio_folder": "x"}),
        (["x/1/a.wav", "x/2/b.wav"], ["a.wav", "b"], {"audio_folder": "x"}),
        (
            ["x/1/a.wav", "x/2/a.wav"],
            ["downloads/own/1/a.wav", "downloads/own/2/a.wav"],
            {"audio_folder": "x"},
        ),
        (["ann/a.wav", "ben/a.wav"], ["/home/eve/study/ann/a.wav", "/home/eve/study/ben/a.wav"], {}),
        (["a.wav", "b.wav"], ["C:\\study\\a.wav", "C:\\study\\b.wav"], {}),
        (["wav/a.wav", "wav/b.wav"], ["C:\\study\\wav\\a.wav", "/Users/eve/wav/b.wav"], {}),
        (["x/a.wav", "x/b.wav"], ["D:/ann/a.wav", "D:/ben/b.wav"], {"audio_folder": "x"}),
    ],
)
def test_audio_is_found(tmp_path, files, cells, keys):
    assert resolved(tmp_path, files, cells, **keys) == files


@pytest.mark.parametrize(
    ("files", "cells", "expected"),
    [
        (["take1.wav"], ["C:\\study\\anna\\take1.wav"], [None]),
        (["take1.wav", "b.wav"], ["C:\\study\\anna\\take1.wav", "b.wav"], [None, "b.wav"]),
        (["take1.wav", "ben/b.wav"], ["C:/s/anna/take1.wav", "C:/s/ben/b.wav"], [None, "ben/b.wav"]),
        (["a.wav", "b.wav", "anna/c.wav"], ["/s/anna/a.wav", "/s/anna/b.wav"], [None, None]),
        (["wav/a.wav"], ["/s/anna/wav/a.wav", "/s/ben/wav/a.wav"], [None, None]),
        (["wav/a.wav"], ["wav/a.wav", "C:/anna/wav/a.wav"], ["wav/a.wav", None]),
        (["old/a.wav", "b.wav"], ["a.wav", "b.wav"], [None, "b.wav"]),
        (["1/a.wav", "2/a.wav", "2/b.wav"], ["a.wav", "b.wav"], [None, "2/b.wav"]),
    ],
)
def test_a_namesake_is_never_taken(tmp_path, files, cells, expected):
    keys = {"audio_folder": "."} if "/" not in "".join(cells).replace("\\", "/") else {}
    assert resolved(tmp_path, files, cells, **keys) == expected


def test_missing_audio_comes_with_the_key_that_mends_it(tmp_path):
    lay(tmp_path, "mp3/a.mp3", "mp3/b.mp3", "samples/a.wav", "samples/b.wav")
    path = table(tmp_path / "labels", "path,emotion", "a,joy", "b,joy")
    assert "`audio_folder: ../samples`" in faults("csv", path, audio_folder="sample")
    _, findings = examine("csv", path)
    findings.add_fault(f"{path}:2", "no such file")
    with pytest.raises(InputError, match=r"`audio_folder: \.\./samples`"):
        findings.stop_on_faults()


@pytest.mark.parametrize(
    ("command", "channel", "rate"),
    [
        ("/opt/kaldi/tools/sph2pipe -f wav -p -c 2 'my a.x' |", 1, None),
        ("flac -c -d -s 'my a.x'|", None, None),
        ('sox -t wav "my a.x" -r 16k -b 16 -c 1 -t wav - remix 1 |', 0, 16000),
        ("ffmpeg -v 8 -i my\\ a.x -f wav -acodec pcm_s16le -ar 16000 -ac 1 - 2>/dev/null |", None, 16000),
        ("cat 'my a.x' | sox -t sph - -t wav - rate -v 8000 |", None, 8000),
    ],
)
def test_plain_conversions(command, channel, rate):
    assert parse_conversion(command) == Conversion("my a.x", channel, rate)


@pytest.mark.parametrize(
    "command",
    [
        "sox a.wav -t wav - speed 0.9 |",
        "sox -v 2 a.wav -t wav - |",
        "sox -r 8000 a.wav -t wav - |",
        "sox a.wav b.wav -t wav - |",
        "sox a.wav -e u-law -t wav - |",
        "sph2pipe -f wav -t 1:2 a.sph |",
        "flac -cd --skip=100 a.flac |",
        "ffmpeg -ss 3 -i a.mp4 -f wav - |",
        "ffmpeg -i a.mp4 -af loudnorm -f wav - |",
        "cat a.wav | wav-reverberate - - |",
        "sox $dir/a.wav -t wav - |",
        "|",
    ],
)
def test_commands_that_may_change_the_sound(command):
    with pytest.raises(ValueError, match="ever run"):
        parse_conversion(command)


def test_kaldi_channels_fields_and_overshoots(tmp_path):
    tone(tmp_path / "a.wav")
    tone(tmp_path / "narrow.wav", rate=8000)
    files = {
        "wav.scp": "r a.wav\nq sox narrow.wav -r 8000 -t wav - remix 1 |",
        "segments": "u1 r 0 1.5 1\nu2 r 0.5 1.51 0\nu3 q 0 0.5",
        "utt2spk": "u1 s\nu2 s\nu3 s",
        "utt2emo": "u1 joy\nu2 joy\nu3 joy",
        "utt2arousal": "u1 0,5",
    }
    utterances = read("kaldi", lay(tmp_path, texts=files))
    assert [u.clips[0][1:4] for u in utterances] == [(0, 1, 1), (0.5, 1.51, 0), (0, 0.5, 0)]
    assert utterances[0].fields == {"arousal": "0.5"}
    lay(tmp_path, texts={"wav.scp": files["wav.scp"].replace("narrow", "a")})
    assert "wav.scp:2: this command lowers the rate to 8000 Hz" in faults("kaldi", tmp_path)
