"""Lists the corpora that recipes know by name, and downloads the public ones, each whole or not at all."""

import stat
import zipfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from htkwrap.core.errors import InputError, suggest
from htkwrap.runtime.progress import Advance, Progress

TIMEOUT = 30  # seconds without an answer


@dataclass(frozen=True)
class Download:
    """Where a public corpus's archive is, and how to check it."""

    url: str
    checksum: str  # as `sha256:...` or `md5:...`
    size: int  # bytes


@dataclass
class _Bar:
    """Adapts our progress display to pooch, which counts whole chunks and at the end all of it again."""

    advance: Advance
    left: int
    total: int = 0

    def update(self, count: int) -> None:
        step = min(count, self.left)
        self.left -= step
        self.advance(step)

    def reset(self) -> None: ...

    def close(self) -> None: ...


def fetch(download: Download, folder: Path, progress: Progress) -> None:
    """Download an archive, check it, and unpack it as `folder`."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
            with progress.task(f"Downloading {folder.name}", download.size) as advance:
                archive = _retrieve(download, Path(scratch), advance)
            _install(_unpack(archive, Path(scratch, "unpacked")), folder)
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(str(error)) from error


def _retrieve(download: Download, scratch: Path, advance: Advance) -> Path:
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    bar = _Bar(advance, download.size)
    headers = {"User-Agent": f"htkwrap/{version('htkwrap')}"}  # Zenodo refuses the library's own
    downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16, timeout=TIMEOUT, headers=headers)
    try:
        return Path(
            pooch.retrieve(download.url, download.checksum, "archive", scratch, downloader=downloader)
        )
    except (requests.ConnectionError, requests.Timeout) as error:
        raise InputError("the server cannot be reached.") from error
    except requests.RequestException as error:
        raise InputError(str(error)) from error
    except ValueError as error:
        raise InputError(f"what arrived does not have the checksum {download.checksum}.") from error


def _unpack(archive: Path, target: Path) -> Path:
    """Unpack an archive, and return the folder with its contents.

    That is the archive's own top folder, if it has one.
    """
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.infolist():
            path = PureWindowsPath(member.filename)  # knows both kinds of slash, and drives
            if path.anchor or ".." in path.parts or stat.S_ISLNK(member.external_attr >> 16):
                raise InputError(f"the archive's {member.filename} is a link or leads out of its folder.")
        zipped.extractall(target)
    contents = list(target.iterdir())
    return contents[0] if len(contents) == 1 and contents[0].is_dir() else target


def _install(unpacked: Path, folder: Path) -> None:
    try:
        if folder.is_dir():
            folder.rmdir()  # fails unless it is empty
        unpacked.rename(folder)
    except OSError:
        # Another run, or the user, may have filled it meanwhile. That copy stays.
        if not (folder.is_dir() and any(folder.iterdir())):
            raise


@dataclass(frozen=True)
class KnownCorpus:
    """What a user needs in order to get a corpus and to cite it."""

    title: str
    licence: str
    where: str  # to get it
    citation: str
    alternative: str  # a recipe that runs without it
    download: Download | None = None


_TIMIT = "Garofolo, Lamel, Fisher, Fiscus, Pallett, Dahlgren and Zue, LDC93S1, 1993"
CATALOGUE = {
    "timit": KnownCorpus(
        "TIMIT Acoustic-Phonetic Continuous Speech Corpus",
        "LDC licence",
        "the Linguistic Data Consortium, https://catalog.ldc.upenn.edu/LDC93S1",
        _TIMIT,
        "busso_emodb",
    ),
    "timit_sample": KnownCorpus(
        "NLTK's sample of TIMIT",
        "CC BY-NC-SA, copyright 1993 LDC",
        "NLTK's data, https://www.nltk.org/nltk_data/",
        _TIMIT,
        "demo",
        Download(
            "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/timit.zip",
            "sha256:666c6650fb054001e2e1d9aa9b1889fc46629a0081ced7049686c2a598326668",
            22_251_869,
        ),
    ),
    "ema": KnownCorpus(
        "USC's emotional EMA corpus",
        "on its owner's terms",
        "USC SAIL, https://sail.usc.edu/ema_web",
        "Lee, Yildirim, Kazemzadeh and Narayanan, Interspeech 2005",
        "busso_emodb",
    ),
    "ccd": KnownCorpus(
        "The call-centre corpus of Busso, Lee and Narayanan",
        "no public release is known",
        "the paper's authors, or use calls of your own with a table of path, emotion, speaker and agreement",
        "Lee and Narayanan, IEEE Transactions on Speech and Audio Processing 13(2), 2005",
        "busso_emodb",
    ),
    "smartkom": KnownCorpus(
        "The SmartKom multimodal corpus",
        "BAS terms; not to be passed on",
        "the Bavarian Archive for Speech Signals, https://clarin.phonetik.uni-muenchen.de/BASRepository/",
        "SmartKom multi-modal database, University of Munich, 2004",
        "huebner_emodb",
    ),
    "emodb": KnownCorpus(
        "Berlin Database of Emotional Speech",
        "CC BY 4.0",
        "Zenodo, https://zenodo.org/records/7447302",
        "Burkhardt, Paeschke, Rolfes, Sendlmeier and Weiss, Interspeech 2005",
        "demo",
        Download(
            "https://zenodo.org/records/7447302/files/emodb.zip?download=1",
            "md5:9d21362dbc5676ef3ab4745d83ced0db",
            39_981_818,
        ),
    ),
    "ravdess": KnownCorpus(
        "RAVDESS speech",
        "CC BY-NC-SA 4.0",
        "Zenodo, https://zenodo.org/record/1188976",
        "Livingstone and Russo, PLoS ONE 13(5), 2018",
        "demo",
        Download(
            "https://zenodo.org/record/1188976/files/Audio_Speech_Actors_01-24.zip",
            "md5:bc696df654c87fed845eb13823edef8a",
            208_468_073,
        ),
    ),
    "nemo": KnownCorpus(
        "nEMO, acted Polish",
        "CC BY-NC-SA 4.0",
        "https://github.com/amu-cai/nEMO",
        "Christop, LREC-COLING 2024",
        "encoder_emodb",
    ),
    "javanese": KnownCorpus(
        "The Javanese emotion corpus",
        "MIT",
        "https://github.com/2black0/sound-emotion-recognition-javanese",
        "its repository",
        "encoder_emodb",
    ),
    "multicast": KnownCorpus(
        "Multi-CAST, unscripted monologues",
        "CC BY 4.0",
        "https://multicast.aspra.uni-bamberg.de, as audio files named mc_LANGUAGE_TEXT",
        "Haig and Schnell (eds.), Multi-CAST, University of Bamberg, and each language's authors",
        "encoder_emodb",
    ),
    "librispeech": KnownCorpus(
        "LibriSpeech",
        "CC BY 4.0",
        "https://www.openslr.org/12, such as train-clean-100",
        "Panayotov, Chen, Povey and Khudanpur, ICASSP 2015",
        "encoder_emodb",
    ),
    "iemocap": KnownCorpus(
        "IEMOCAP",
        "USC's release form",
        "USC SAIL, https://sail.usc.edu/iemocap/",
        "Busso and others, Language Resources and Evaluation 42(4), 2008",
        "busso_emodb",
    ),
}


def is_present(folder: Path) -> bool:
    """Tell whether a corpus's folder exists and holds anything."""
    return folder.is_dir() and any(folder.iterdir())


def obtain_corpus(name: str, data: Path, progress: Progress) -> Path:
    """Return a corpus's folder within `data`. A public corpus that is absent is downloaded first."""
    folder = data / name
    if is_present(folder):
        return folder
    if name not in CATALOGUE:
        raise InputError(f"{folder}: no such corpus. {suggest(name, CATALOGUE)}")
    entry = CATALOGUE[name]
    meanwhile = f"The recipe {entry.alternative} runs without it."
    if not entry.download:
        raise InputError(
            f"{entry.title} is not in {folder}, and cannot be downloaded ({entry.licence}).\n"
            f"Get it from {entry.where}.\nPut it in {folder}, or name another data folder with --data.\n"
            f"{meanwhile}"
        )
    progress.say(f"Downloading {entry.title} to {folder}. Licence: {entry.licence}. Cite {entry.citation}.")
    try:
        fetch(entry.download, folder, progress)
    except InputError as error:
        raise InputError(
            f"{entry.title} could not be downloaded: {error}\n"
            f"Fetch {entry.download.url} by hand and unpack it into {folder}.\n{meanwhile}"
        ) from error
    return folder
