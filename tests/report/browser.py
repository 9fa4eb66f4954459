"""Chromium with real key presses and downloads, through its DevTools protocol on a pipe."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, " ": 32, "ArrowRight": 39}
_TYPED = {"Enter": "\r", " ": " "}


class Tab:
    def __init__(self, process):
        self._process, self._count, self._session, self._unread = process, 0, {}, b""
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)

    def call(self, method, **params):
        self._count += 1
        message = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._next()).get("id") != self._count:
            pass
        return answer.get("result", answer)

    def _next(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read(1 << 16)
            assert chunk, "Chromium has stopped"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def value(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer.get("result", {}).get("value")

    def open(self, path, width, ready="main", fragment=""):
        """Load or reload a page, and wait for an element that fits the selector `ready`."""
        self.call("Page.navigate", url="about:blank")
        self.resize(width)
        self.call("Page.navigate", url=path.as_uri() + fragment)
        wait_for(lambda: self.value(f"document.readyState === 'complete' && !!document.querySelector({ready!r})"))

    def resize(self, width):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=844, deviceScaleFactor=1, mobile=False)

    def settle(self):
        """Wait until the page has been drawn anew."""
        self.value("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def press(self, keys, shift=False):
        for key in keys:
            event = {"key": key, "windowsVirtualKeyCode": _CODES.get(key, 0), "modifiers": 8 if shift else 0}
            self.call("Input.dispatchKeyEvent", type="keyDown", text=_TYPED.get(key, ""), **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def download_to(self, folder):
        self.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


@contextmanager
def chromium_tab(folder):
    """The browser's profile goes to `folder`."""
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += ["--no-first-run", "--disable-smooth-scrolling", f"--user-data-dir={folder}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    shell = ["sh", "-c", 'exec "$@" --remote-debugging-pipe 3<&0 4>&1 >/dev/null 2>&1', "sh", browser, *flags]
    with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            tab = Tab(process)
            tab.call("Emulation.setFocusEmulationEnabled", enabled=True)
            yield tab
        finally:
            process.terminate()
