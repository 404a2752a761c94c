"""Configs and dictionaries are read as HTK 3.4.1 was seen to read them, or are refused by name."""

import shutil
import subprocess

import driving
import numpy as np
import pytest
import recording
import soundfile
from sklearn.pipeline import make_pipeline

import htkwrap
from htkwrap import HMMSet, HtkwrapError, Plp, htk
from htkwrap.htk import programs
from htkwrap.htk.dictionary import read_dictionary, split_words

AUDIO = recording.FOLDER / "wav/u01.wav"
SHAPES = recording.FOLDER / "shapes"
HEAD = "SOURCEFORMAT = WAV\nSAVEWITHCRC = F\nTARGETRATE = 100000.0\nWINDOWSIZE = 250000.0\n"

# A kind, some lines of a config, and plain lines that mean the same to HTK.
SAME_CODINGS = [
    ("FBANK", "HPARM: NUMCHANS = 26\nNUMCHANS = 20", "NUMCHANS = 26"),
    ("FBANK", "NUMCHANS = 20\nHPARM: NUMCHANS = 26", "NUMCHANS = 26"),
    ("FBANK", "NUMCHANS = 26\nNUMCHANS = 22", "NUMCHANS = 22"),
    ("FBANK", "HWAVE: NUMCHANS = 26\nHWAVE: ZMEANSOURCE = T", ""),
    ("FBANK", "#included for safety\nNUMCHANS = 22 # not NUMCHANS = 24", "NUMCHANS = 22"),
    ("FBANK", "NUMCHANS = 22 USEPOWER = T", "NUMCHANS = 22\nUSEPOWER = T"),
    ("FBANK", "NUMCHANS = 0x16", "NUMCHANS = 22"),
    ("FBANK", "LOFREQ = 3.0e2\nHIFREQ = 3400", "LOFREQ = 300\nHIFREQ = 3400"),
    ("FBANK", "HSHELL: TRACE = 00\nUNKNOWN = 024", ""),
    ("MFCC_0_D_A", "HIGHDIFF = F", ""),
    ("MFCC_E", "ENORMALISE = F\nESCALE = 1.0", "ENORMALISE = F"),
    ("MFCC_E", "ENORMALISE = F\nSILFLOOR = 10.0", "ENORMALISE = F"),
]
# A line, what HTK makes of it, and what a person does.
MISREAD_NUMBERS = [
    ("LOFREQ = 3e2", "3", "300"),
    ("NUMCHANS = 024", "20", "24"),
    ("PREEMCOEF = 1e-05", "1", "0.00001"),
]
IMPOSSIBLE_PLP = [("NUMCEPS = 13", "LPCORDER"), ("COMPRESSFACT = 1.0", "COMPRESSFACT")]


def write_config(folder, kind, lines):
    (folder / "config").write_text(f"{HEAD}TARGETKIND = {kind}\n{lines}\n")
    return folder / "config"


@pytest.fixture
def run_htk(tmp_path):
    """Run a program of real HTK in the test's folder, which holds `a.wav`."""
    if programs.list_missing_tools():
        pytest.skip("HTK is not on PATH or in HTK_BIN")
    shutil.copyfile(AUDIO, tmp_path / "a.wav")

    def run(command):
        tool, *arguments = command.split()
        program = programs.Programs.find().paths[tool]
        return subprocess.run(
            [program, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
        )

    return run


def code_with_hcopy(run_htk, config):
    done = run_htk(f"HCopy -C {config.name} a.wav a.fea")
    assert done.returncode == 0, done.stderr
    return htk.read_parameters(config.with_name("a.fea")).frames


@pytest.mark.parametrize(("kind", "lines", "plain"), SAME_CODINGS)
def test_a_config_means_what_it_means_to_htk(tmp_path, kind, lines, plain):
    expected = htk.read_config(write_config(tmp_path, kind, plain))
    assert htk.read_config(write_config(tmp_path, kind, lines)) == expected


@pytest.mark.htk
@pytest.mark.parametrize(("kind", "lines", "plain"), SAME_CODINGS)
def test_hcopy_codes_as_we_read_the_config(run_htk, tmp_path, kind, lines, plain):
    config = write_config(tmp_path, kind, lines)
    ours = htk.read_config(config)(*soundfile.read(AUDIO))
    np.testing.assert_allclose(ours, code_with_hcopy(run_htk, config), atol=1e-3, rtol=1e-4)


def test_the_rate_of_the_waveform_module_counts(tmp_path):
    assert htk.read_config(write_config(tmp_path, "FBANK", "HWAVE: SOURCERATE = 227")).rate == 44100


@pytest.mark.parametrize(("line", "by_htk", "by_eye"), MISREAD_NUMBERS)
def test_a_number_with_two_readings_is_refused_with_both(tmp_path, line, by_htk, by_eye):
    with pytest.raises(
        HtkwrapError, match=f"config:6: HTK reads {line} as {by_htk}, and not as {by_eye}\\. "
    ):
        htk.read_config(write_config(tmp_path, "FBANK", line))


@pytest.mark.htk
@pytest.mark.parametrize(("line", "by_htk", "by_eye"), MISREAD_NUMBERS)
def test_hcopy_misreads_such_a_number_as_we_say(run_htk, tmp_path, line, by_htk, by_eye):
    band = "LOFREQ = 100\nHIFREQ = 3400\n"
    written = code_with_hcopy(run_htk, write_config(tmp_path, "FBANK", band + line))
    plain = code_with_hcopy(run_htk, write_config(tmp_path, "FBANK", f"{band}{line.split()[0]} = {by_htk}"))
    np.testing.assert_array_equal(written, plain)


@pytest.mark.parametrize(
    ("kind", "line", "cause"),
    [
        ("FBANK", '#include "x"', "#include"),
        ("FBANK", '# include "x"', "#include"),
        ("FBANK", 'NUMCHANS = 20 # include "x"', "#include"),
        ("FBANK", "NUMCHANS = 20 channels", "found 'channels'"),
        ("FBANK", "PREEMCOEF = 0,97", "PREEMCOEF must be a number"),
        ("FBANK", "USEPOWER = yes", "USEPOWER must be T or F"),
        ("FBANK", "TARGETRATE = 1.0e999", "hop"),
        ("FBANK", "SOURCERATE = 1.0e-320", "rate"),
        ("MFCC_0_D_A_T", "HIGHDIFF = T", "HIGHDIFF"),
        ("MFCC_E", "ESCALE = 1.0", "ESCALE"),
        *(("PLP_0", line, cause) for line, cause in IMPOSSIBLE_PLP),
    ],
)
def test_what_we_cannot_follow_is_refused_by_name(tmp_path, kind, line, cause):
    with pytest.raises(HtkwrapError, match=cause):
        htk.read_config(write_config(tmp_path, kind, line))


@pytest.mark.htk
@pytest.mark.parametrize(("line", "cause"), IMPOSSIBLE_PLP)
def test_hcopy_refuses_the_same_plp(run_htk, tmp_path, line, cause):
    write_config(tmp_path, "PLP_0", line)
    assert "6371" in run_htk("HCopy -C config a.wav a.fea").stderr


def test_the_driver_names_the_plp_setting_that_hcopy_would_refuse(monkeypatch, tmp_path):
    driving.use("stand-in", monkeypatch, tmp_path)
    with pytest.raises(HtkwrapError, match="lpc_order"):
        list(driving.driver(tmp_path).code(driving.speech("wav/u01.wav"), Plp(cepstra=13)))


def test_a_saved_model_with_such_plp_still_loads(tmp_path):
    data = htkwrap.load("csv", "demo_emotions")[::4]
    reference = htkwrap.load("timit", "demo_reference")
    scores = htkwrap.NeutralModel(reference, Plp(cepstra=13, compression=1), mixtures=1, passes=1)
    model = htkwrap.Model(make_pipeline(scores, htkwrap.Classifier())).fit(data)
    model.save(tmp_path / "model")
    loaded = htkwrap.Model.load(tmp_path / "model")
    assert loaded.predict(data[:3]).equals(model.predict(data[:3]))


@pytest.mark.parametrize(
    ("line", "word", "phones"),
    [
        ("A 1 ah", "A", ["ah"]),
        ("A 1e-1 ah", "A", ["ah"]),
        ("A [a] 0.5 ah", "A", ["ah"]),
        ("A [] ah", "A", ["ah"]),
        ("a\t0.99\t0.1\t1.5\t0.9\tah", "a", ["ah"]),
        ("öffnen 9 f n", "öffnen", ["9", "f", "n"]),
        ("ty 1.0 t 1", "ty", ["t", "1"]),
        ('"NEW YORK" n uw', "NEW YORK", ["n", "uw"]),
        (r"NEW\ YORK n uw", "NEW YORK", ["n", "uw"]),
        ("\"'EM\" 'ah' m", "'EM", ["ah", "m"]),
        (r"\'EM \"a r\\ \303\251 \#", "'EM", ['"a', "r\\", "é", "#"]),
        (r"\.POINT p oy", ".POINT", ["p", "oy"]),
        ("'BOUT  B AW1 T", "'BOUT", ["B", "AW1", "T"]),
        ('"CLOSE-QUOTE  K L OW1 Z', '"CLOSE-QUOTE', ["K", "L", "OW1", "Z"]),
        ("'ROCK'N'ROLL(1)  R AA1 K", "'ROCK'N'ROLL", ["R", "AA1", "K"]),
        ("#SHARP-SIGN  SH AA1 R P", "#SHARP-SIGN", ["SH", "AA1", "R", "P"]),
        ("aalborg AO1 L # place, danish", "aalborg", ["AO1", "L"]),
    ],
)
def test_a_line_of_a_dictionary(tmp_path, line, word, phones):
    (tmp_path / "dict").write_text(line + "\n", "utf-8")
    assert read_dictionary(tmp_path / "dict")[word] == [tuple(phones)]


ODD_DICTIONARY = '"one" 1 \\166ow "obs"\n\\\'two [two] 1e-1 \'nas\' vow\nsil sil\n'
ODD_WORDS = ["sil", "one", "'two", "sil"]
ODD_PHONES = ["sil", "vow", "obs", "nas", "vow", "sil"]


def test_aligning_with_quotes_escapes_and_probabilities(tmp_path):
    (tmp_path / "dict").write_text(ODD_DICTIONARY)
    [frames] = recording.frames(["u01"])
    aligned = HMMSet.load(SHAPES / "hmm3/models").align(frames, ODD_WORDS, dictionary=tmp_path / "dict")
    assert [phone.label for phone in aligned if phone.label != "sp"] == ODD_PHONES


@pytest.mark.htk
def test_hvite_reads_that_dictionary_alike(run_htk, tmp_path):
    shutil.copyfile(SHAPES / "hmm3/models", tmp_path / "models")
    code_with_hcopy(run_htk, shutil.copyfile(recording.FOLDER / "mfb.cfg", tmp_path / "config"))
    (tmp_path / "dict").write_text(ODD_DICTIONARY)
    (tmp_path / "list").write_text("nas\nobs\nsil\nsp\nvow\n")
    (tmp_path / "words.mlf").write_text('#!MLF!#\n"*/a.lab"\nsil\none\n"\'two"\nsil\n.\n')
    (tmp_path / "test.scp").write_text("./a.fea\n")
    done = run_htk("HVite -H models -S test.scp -l * -a -m -I words.mlf -i out.mlf dict list")
    assert done.returncode == 0, done.stderr
    assert [label.name for label in htk.read_mlf(tmp_path / "out.mlf")["a"]] == ODD_PHONES


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("नमस्ते, दुनिया!", ["नमस्ते", "दुनिया"]),
        ("สวัสดี ที่นี่", ["สวัสดี", "ที่นี่"]),
        ("Re\u0301sume\u0301s, nai\u0308ve", ["résumés", "naïve"]),
        ("می\u200cروم", ["می\u200cروم"]),
        ("It\u2019s well-known [laughter] \u2764\ufe0f", ["it's", "well-known"]),
    ],
)
def test_a_word_keeps_its_combining_marks(text, words):
    assert split_words(text) == words


@pytest.mark.parametrize("listed", ["CAFÉ", "CAFE\u0301"])
@pytest.mark.parametrize("said", ["café", "cafe\u0301"])
def test_an_accent_matches_in_either_form(listed, said):
    [frames] = recording.frames(["u01"])
    aligned = HMMSet.load(SHAPES / "hmm3/models").align(frames, said, dictionary={listed: "obs vow"})
    assert [word for _, _, word in aligned.words] == ["café"]


def test_the_backslashes_of_a_windows_path_are_no_escapes(tmp_path):
    (tmp_path / "a.mlf").write_text('#!MLF!#\n"data\\one.lab"\nx\n.\n"data\\\\two.lab"\nx\n.\n')
    assert list(htk.read_mlf(tmp_path / "a.mlf")) == ["data/one", "data/two"]
