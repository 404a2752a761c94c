import hashlib
import io
import stat
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from htkwrap.core.errors import InputError
from htkwrap.data.catalogue import CATALOGUE, Download, obtain_corpus
from htkwrap.runtime.progress import Progress

LINK = zipfile.ZipInfo("link")
LINK.external_attr = (stat.S_IFLNK | 0o777) << 16


class Recorder(Progress):
    def __init__(self):
        self.lines, self.steps = [], []

    def say(self, line):
        self.lines.append(line)

    @contextmanager
    def task(self, title, total):
        yield self.steps.append


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        welcome = self.headers["User-Agent"].startswith("htkwrap/")
        self.send_response(self.server.status if welcome else 403)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.withheld))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def offer(monkeypatch):
    """Serves an archive on the loopback interface as the catalogue's EmoDB."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def offer(member="emodb/wav/03a01Fa.wav", digest=None, status=200, withheld=0):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(member, "sound")
        server.body, server.status, server.withheld = buffer.getvalue(), status, withheld
        checksum = f"sha256:{digest or hashlib.sha256(server.body).hexdigest()}"
        download = Download(f"http://127.0.0.1:{server.server_port}/e.zip", checksum, len(server.body))
        monkeypatch.setitem(CATALOGUE, "emodb", replace(CATALOGUE["emodb"], download=download))
        return download

    yield offer
    server.shutdown()
    server.server_close()


def test_a_public_corpus_is_downloaded_once(tmp_path, offer):
    download, progress = offer(), Recorder()
    (tmp_path / "emodb").mkdir()
    for _ in range(2):
        assert (obtain_corpus("emodb", tmp_path, progress) / "wav/03a01Fa.wav").read_text() == "sound"
    assert [path.name for path in tmp_path.iterdir()] == ["emodb"]
    (notice,) = progress.lines
    assert "CC BY 4.0" in notice
    assert sum(progress.steps) == download.size


@pytest.mark.parametrize(
    ("flaw", "expected"),
    [
        ({"digest": "0" * 64}, "checksum"),
        ({"status": 404}, "404"),
        ({"withheld": 9}, "could not be downloaded"),
        ({"member": "../escaped"}, "leads out"),
        ({"member": LINK}, "is a link"),
    ],
)
def test_a_failed_download_leaves_nothing(tmp_path, offer, flaw, expected):
    download = offer(**flaw)
    with pytest.raises(InputError, match=expected) as caught:
        obtain_corpus("emodb", tmp_path, Progress())
    assert f"Fetch {download.url} by hand" in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_a_folder_filled_during_the_download_is_kept(tmp_path, offer):
    class Meddler(Progress):
        def say(self, line):
            (tmp_path / "emodb/mine").mkdir(parents=True)

    offer()
    assert [path.name for path in obtain_corpus("emodb", tmp_path, Meddler()).iterdir()] == ["mine"]


def test_a_licensed_corpus_says_what_to_do(tmp_path):
    with pytest.raises(InputError) as caught:
        obtain_corpus("smartkom", tmp_path, Progress())
    for part in ("SmartKom", "phonetik.uni-muenchen.de", str(tmp_path / "smartkom"), "huebner_emodb"):
        assert part in str(caught.value)
