"""Encoders from the hub, through its real client and a server of our own on the loopback address."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from urllib.parse import unquote

import pytest

from htkwrap.features.encoders.checkpoint import EXTRA

pytestmark = pytest.mark.skipif(not all(map(find_spec, EXTRA)), reason="needs the extra `encoder`")

MAIN, PULL, WEIGHTS = "a" * 40, "b" * 40, b"weights" * 1000
COMMITS = {"main": MAIN, "refs/pr/7": PULL, MAIN: MAIN, PULL: PULL}
SETTINGS = {
    "config.json": b'{"model_type": "wavlm", "num_hidden_layers": 3, "hidden_size": 24}',
    "preprocessor_config.json": b"{}",
}
FILES = {MAIN: SETTINGS, PULL: SETTINGS | {"model.safetensors": WEIGHTS}}
REFUSALS = {"gated": "GatedRepo", "private": "RepoNotFound"}

# The client reads its address once, on import. This prints what a saved model holds, or else the message.
PROGRAM = """
import json, sys, htkwrap
from htkwrap.core.stored import FORMS
try:
    encoder = htkwrap.Encoder(**json.loads(sys.argv[1]))
    print(json.dumps({key: getattr(encoder, name) for key, name in FORMS["encoder"].attributes.items()}))
except htkwrap.HtkwrapError as error:
    print(error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        _, _, model, _, revision, name = map(unquote, self.path.split("/"))
        commit = COMMITS.get(revision, "")
        content = FILES.get(commit, {}).get(name, b"")
        fault = REFUSALS.get(model) or ("" if content else "EntryNotFound" if commit else "RevisionNotFound")
        self.send_response(401 if model in REFUSALS else 404 if fault else 200)
        self.send_header("X-Error-Code", "" if model == "mirrored" else fault)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        self.wfile.write(content[:100] if self.server.cuts and content == WEIGHTS else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.cuts = [], False
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(hub, tmp_path):
    def asked(home="home", **keys):
        variables = {key: each for key, each in os.environ.items() if not key.startswith(("HF_", "HUGGING"))}
        variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / home)}
        variables |= {"HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "127.0.0.1"}
        command = [sys.executable, "-c", PROGRAM, json.dumps(keys)]
        return subprocess.check_output(command, env=variables, text=True)

    return asked


def test_weights_in_a_pull_request(hub, ask):
    assert "`revision: refs/pr/N`" in ask(model="lab/model")
    saved = json.loads(ask(model="lab/model", revision="refs/pr/7"))
    assert (saved["revision"], saved["sha256"]) == (PULL, hashlib.sha256(WEIGHTS).hexdigest())
    assert json.loads(ask("another machine", **saved)) == saved
    hub.asked.clear()
    assert json.loads(ask(model="lab/model", revision="refs/pr/7")) == json.loads(ask(**saved)) == saved
    assert not hub.asked


def test_a_cut_download_is_named_and_leaves_nothing_behind(hub, ask):
    hub.cuts = True
    assert "the download of model.safetensors" in ask(model="lab/model", revision=PULL)
    hub.cuts = False
    assert hashlib.sha256(WEIGHTS).hexdigest() in ask(model="lab/model", revision=PULL)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "lab/gated"}, "Ask for access on its page on the Hugging Face hub, then log in"),
        ({"model": "lab/private"}, "Check the name. If it is private, log in"),
        ({"model": "lab/mirrored"}, "it has no model.safetensors"),
        ({"model": "lab/model", "revision": "refs/pr/N"}, "no revision 'refs/pr/N'"),
    ],
)
def test_a_refusal_says_what_to_do(ask, keys, message):
    assert message in ask(**keys)
