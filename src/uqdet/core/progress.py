"""Progress. Code only names its steps and counts; `showing_progress` reports them on stderr from a thread."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from typing import Any, TextIO, TypeVar, cast

T = TypeVar("T")

DELAY = 2.0
"""Seconds of work before anything is shown."""
_REDRAW, _LOG_EVERY = 0.2, 30.0


@dataclass(eq=False)
class Step:
    name: str
    unit: str = ""
    total: int | None = None
    resumed_at: int = 0
    note: str = ""
    added: int = 0
    started: float = field(default_factory=time.monotonic)

    def add(self, count: int = 1) -> None:
        self.added += count

    def describe(self, now: float) -> str:
        """As in `predicting, 120 of 500 images, 1:35 left`."""
        parts, done = [self.name], self.resumed_at + self.added
        if self.unit:
            parts.append(f"{done:,}{'' if self.total is None else f' of {self.total:,}'} {self.unit}s")
        if self.total and self.added and done < self.total:
            parts.append(f"{_clock((now - self.started) / self.added * (self.total - done))} left")
        return ", ".join(filter(None, [*parts, self.note]))


_steps: list[Step] = []
_showing = threading.Lock()


@contextmanager
def step(name: str, unit: str = "", *, total: int | None = None, resumed_at: int = 0) -> Iterator[Step]:
    """Name the work of this block. With a `unit` such as "image", the block counts with `add`."""
    _steps.append(current := Step(name, unit, total, resumed_at))
    try:
        yield current
    finally:
        _steps.remove(current)


def counted(items: Iterable[T], name: str, unit: str, total: int | None = None) -> Iterator[T]:
    """Yield the items within a step that counts them."""
    with step(name, unit, total=len(items) if isinstance(items, Sized) else total) as current:
        for item in items:
            yield item
            current.add()


@contextmanager
def showing_progress(wanted: bool = True) -> Iterator[None]:
    """Show the innermost step while the block runs. A terminal gets one line that changes; a log, a line at times."""
    # Under torchrun, the first process speaks for all.
    is_silenced = os.environ.get("UQDET_PROGRESS") == "0" or os.environ.get("RANK", "0") != "0"
    if not wanted or is_silenced or sys.stderr is None or not _showing.acquire(blocking=False):
        yield
        return
    with ExitStack() as stack:
        stack.callback(_showing.release)
        display: _Log | _Terminal = _Log(sys.stderr)
        if sys.stderr.isatty():
            display = _Terminal(sys.stderr)
            stack.callback(display.erase)
            stack.enter_context(redirect_stdout(cast(TextIO, _Sharing(sys.stdout, display))))
            stack.enter_context(redirect_stderr(cast(TextIO, _Sharing(sys.stderr, display))))
        finished = threading.Event()

        def report() -> None:
            while not finished.wait(_REDRAW):
                display.show(next(iter(_steps[-1:]), None), time.monotonic())

        (thread := threading.Thread(target=report, daemon=True)).start()
        stack.callback(thread.join)
        stack.callback(finished.set)
        yield


class _Log:
    """Reports progress to a log, a line at a time.

    Its clock starts with the first step, so that slow imports add no line to a refusal.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._due = stream, DELAY
        self._started: float | None = None

    def show(self, current: Step | None, now: float) -> None:
        if current is None:
            return
        if self._started is None:
            self._started = current.started
        if (elapsed := now - self._started) >= self._due:
            self._stream.write(f"[{_clock(elapsed)}] {current.describe(now)}\n")
            self._due = elapsed + min(elapsed, _LOG_EVERY)


class _Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream, self._started = stream, time.monotonic()
        self._lock, self._width, self._is_line_free = threading.RLock(), 0, True

    def show(self, current: Step | None, now: float) -> None:
        with self._lock:
            if (elapsed := now - self._started) >= DELAY and self._is_line_free:
                text = f"[{_clock(elapsed)}] {current.describe(now) if current else 'working'}"
                self._draw(text[: shutil.get_terminal_size().columns - 1])

    def erase(self) -> None:
        if self._width:
            self._draw("")

    def write(self, stream: TextIO, text: str) -> int:
        """Erase the line of progress, and write other output in its place."""
        with self._lock:
            self.erase()
            count = stream.write(text)
            self._is_line_free = text.endswith("\n") if text else self._is_line_free
            return count

    def _draw(self, text: str) -> None:
        self._stream.write(f"{text:<{self._width}}\r")
        self._stream.flush()
        self._width = len(text)


@dataclass(eq=False)
class _Sharing:
    """A stream that shares a terminal with the line of progress."""

    _stream: TextIO
    _terminal: _Terminal

    def write(self, text: str) -> int:
        return self._terminal.write(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _clock(seconds: float) -> str:
    hours, rest = divmod(round(seconds), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"
