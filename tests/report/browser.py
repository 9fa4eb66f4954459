"""Chromium with real key presses and downloads, through its DevTools protocol on a pipe."""

import json
import subprocess
import time
from contextlib import contextmanager

from tests.report.pages import chromium_command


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
        return self.call("Runtime.evaluate", expression=script, returnByValue=True).get("result", {}).get("value")

    def open(self, path, width, ready):
        """Load or reload a page, and wait for an element that fits the selector `ready`."""
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=844, deviceScaleFactor=1, mobile=False)
        self.value("window.isOld = true")
        self.call("Page.navigate", url=path.as_uri())
        wait_for(lambda: self.value(f"!window.isOld && !!document.querySelector({ready!r})"))

    def press(self, keys):
        for key in keys:
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key)


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    raise TimeoutError


@contextmanager
def chromium_tab(folder):
    """Downloads go to `folder`."""
    shell = ["sh", "-c", 'exec "$@" --remote-debugging-pipe 3<&0 4>&1 >/dev/null 2>&1', "sh", *chromium_command(folder)]
    with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            tab = Tab(process)
            tab.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
            yield tab
        finally:
            process.terminate()
