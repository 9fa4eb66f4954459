import io
import re
import sys
import threading

import pytest

from uqdet.core import progress
from uqdet.core.progress import Step, counted, showing_progress, step


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.written = lambda: is_terminal, threading.Event()

    def write(self, text):
        count = super().write(text)
        if "2 of 3" in text:
            self.written.set()
        return count

    def lines(self):
        """What a terminal shows at the end."""
        shown = []
        for line in self.getvalue().split("\n"):
            seen = ""
            for part in line.split("\r"):
                seen = part + seen[len(part) :]
            shown.append(seen.rstrip())
        return shown


def work(monkeypatch, is_terminal):
    monkeypatch.delenv("UQDET_PROGRESS")
    monkeypatch.setattr(progress, "DELAY", 0.01)
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal))
    with showing_progress(), step("reading"):
        for item in counted("abc", "predicting", "image"):
            if item == "c":
                assert screen.written.wait(60)
                print("warning: short", file=sys.stderr)
    return screen


def test_a_terminal_keeps_only_what_was_printed(monkeypatch):
    assert work(monkeypatch, is_terminal=True).lines() == ["warning: short", ""]


def test_a_log_gets_whole_lines(monkeypatch):
    text = work(monkeypatch, is_terminal=False).getvalue()
    assert re.search(r"(?m)^\[0:\d\d\] predicting, 2 of 3 images, 0:\d\d left$", text)
    assert "\r" not in text


def test_a_log_is_silent_for_two_seconds_and_then_ever_more_sparing():
    log, times = progress._Log(stream := io.StringIO()), []
    for now in range(1000, 1100):
        log.show(Step("reading", started=1005) if now >= 1005 else None, now)
        times += [now - 1005] * (stream.getvalue().count("\n") - len(times))
    assert times == [2, 4, 8, 16, 32, 62, 92]


def test_the_time_left_counts_only_this_runs_work():
    resumed = Step("training", "step", total=10_000, resumed_at=5000, added=1000, note="loss 0.5", started=0)
    assert resumed.describe(now=1000) == "training, 6,000 of 10,000 steps, 1:06:40 left, loss 0.5"


def test_a_step_ends_with_its_error():
    with pytest.raises(KeyError), step("reading"):
        raise KeyError
    assert "reading" not in [each.name for each in progress._steps]
