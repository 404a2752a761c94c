"""Chromium over its DevTools pipe, and Firefox over Marionette, with a real mouse and keyboard."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

WAIT = 40  # seconds
OPTIONS = "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"
# Windows' code for Chromium, and WebDriver's for Firefox.
KEYS = {
    "Backspace": (8, "\ue003"),
    "Escape": (27, "\ue00c"),
    **{digit: (ord(digit), digit) for digit in "0123456789"},
    "Tab": (9, "\ue004"),
    "Enter": (13, "\ue006"),
    "Home": (36, "\ue011"),
    "PageDown": (34, "\ue00f"),
    "ArrowRight": (39, "\ue014"),
    "ArrowDown": (40, "\ue015"),
}


def until(condition, what):
    deadline = time.monotonic() + WAIT
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.02)


class Browser:
    def wait_for(self, script):
        until(lambda: self.value(script), script)

    def open(self, page):
        self.navigate(page.as_uri())
        self.wait_for(f"location.href == '{page.as_uri()}' && document.readyState == 'complete'")
        self.value(
            "addEventListener('playing', (event) => (window.began ??= event.target.currentTime), true)"
        )

    def click(self, selector, across=0.5):
        """With the mouse, so that it fails if the element is covered."""
        element = f"document.querySelector({json.dumps(selector)})"
        box = self.value(
            f"{element}.scrollIntoView({{block: 'nearest'}}), {element}.getBoundingClientRect().toJSON()"
        )
        self.click_at(round(box["x"] + across * box["width"]), round(box["y"] + box["height"] / 2))

    def played(self):
        """From when to when the first player played, once it has stopped by itself."""
        self.wait_for("'began' in window && document.querySelector('audio').paused")
        return self.value("[began, document.querySelector('audio').currentTime, delete window.began]")[:2]


class Chromium(Browser):
    def __init__(self, process):
        self.process, self.session, self.unread, self.calls = process, {}, b"", 0
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)

    def call(self, method, **params):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while True:
            while b"\0" not in self.unread:
                more = os.read(self.process.stdout.fileno(), 1 << 16)
                assert more, "Chromium has ended"
                self.unread += more
            message, _, self.unread = self.unread.partition(b"\0")
            if (reply := json.loads(message)).get("id") == self.calls:
                return reply["result"]

    def value(self, script):
        return self.call("Runtime.evaluate", expression=script, returnByValue=True)["result"].get("value")

    def navigate(self, address):
        self.call("Page.navigate", url=address)

    def click_at(self, x, y):
        for event in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=event, button="left", clickCount=1, x=x, y=y)

    def press(self, key):
        for event in ("keyDown", "keyUp"):
            text = {"text": "\r"} if key == "Enter" else {}
            self.call(
                "Input.dispatchKeyEvent", type=event, key=key, windowsVirtualKeyCode=KEYS[key][0], **text
            )


class Firefox(Browser):
    def __init__(self, stream):
        self.stream = stream
        self.message()
        self.call("NewSession")

    def message(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def call(self, command, **parameters):
        request = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(request), request))
        self.stream.flush()
        _, _, error, result = self.message()
        assert not error, error
        return result

    def value(self, script):
        return self.call("ExecuteScript", script=f"return ({script})", sandbox=None)["value"]

    def navigate(self, address):
        self.call("Navigate", url=address)

    def click_at(self, x, y):
        steps = [
            {"type": "pointerMove", "x": x, "y": y},
            *({"type": each, "button": 0} for each in ("pointerDown", "pointerUp")),
        ]
        self.call("PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def press(self, key):
        steps = [{"type": each, "value": KEYS[key][1]} for each in ("keyDown", "keyUp")]
        self.call("PerformActions", actions=[{"type": "key", "id": "keys", "actions": steps}])


@contextmanager
def chromium(profile):
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    # It reads commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *OPTIONS.split()]
    command += ["--mute-audio", "--remote-debugging-pipe", f"--user-data-dir={profile}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield Chromium(process)
        finally:
            process.terminate()


@contextmanager
def firefox(profile):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox")
    profile.mkdir()
    # It chooses a free port, and plays without a sound card. Remote control turns its calls home off.
    settings = {"marionette.port": 0, "media.cubeb.force_mock_context": True, "network.proxy.type": 0}
    (profile / "user.js").write_text(
        "".join(f'user_pref("{key}", {json.dumps(value)});\n' for key, value in settings.items())
    )
    command, port = (
        [program, "--headless", "--marionette", "--no-remote", "--profile", profile],
        profile / "MarionetteActivePort",
    )
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}, **quiet) as process:
        try:
            until(lambda: port.exists() and port.read_text(), "Firefox did not start")
            with (
                socket.create_connection(("127.0.0.1", int(port.read_text()))) as line,
                line.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.terminate()
