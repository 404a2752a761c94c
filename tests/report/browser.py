"""Chromium, driven over its DevTools pipe."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

OPTIONS = "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"


class Browser:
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

    def wait_for(self, script):
        deadline = time.monotonic() + 60
        while not self.value(script):
            assert time.monotonic() < deadline, script
            time.sleep(0.02)

    def open(self, page):
        self.call("Page.navigate", url=page.as_uri())
        self.wait_for(f"location.href == '{page.as_uri()}' && document.readyState == 'complete'")
        self.value(
            "addEventListener('playing', (event) => (window.began ??= event.target.currentTime), true)"
        )

    def click(self, selector):
        """With the mouse, so that it fails if the element is covered."""
        element = f"document.querySelector({json.dumps(selector)})"
        box = self.value(f"{element}.scrollIntoView(), {element}.getBoundingClientRect().toJSON()")
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for event in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=event, button="left", clickCount=1, **middle)

    def played(self):
        """From when to when the first player played, once it has stopped by itself."""
        self.wait_for("'began' in window && (audio = document.querySelector('audio')).paused")
        return self.value("[began, audio.currentTime]")


@contextmanager
def chromium(profile):
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    # It reads commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *OPTIONS.split()]
    command += ["--mute-audio", "--remote-debugging-pipe", f"--user-data-dir={profile}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
