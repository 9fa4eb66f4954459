"""How often `uqdet monitor` finds a shift: in a simulation, and on the real videos of any results given.

python benchmarks/alarm.py [RESULTS ...]
"""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from uqdet.api.monitor import monitor
from uqdet.monitoring.shifts import first_shift
from uqdet.monitoring.spread import Series

WINDOW, CORRELATION = 10, 0.62
rng = np.random.default_rng(0)


def clip(frames: int, correlation: float = CORRELATION) -> np.ndarray:
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=frames + 300))[-frames:]


def changed(values: np.ndarray, frames: int, change: Callable[[np.ndarray], np.ndarray | float]) -> np.ndarray:
    """With a change to so many consecutive frames, at a random place."""
    start, values = rng.integers(len(values) - frames + 1), values.copy()
    values[start : start + frames] = change(values[start : start + frames])
    return values


def simulate(runs: int) -> None:
    streams: dict[str, Callable[[], np.ndarray]] = {
        "no shift": lambda: clip(1000),
        "total, and only 10 new frames": lambda: clip(10) - 5,
        "total, in 12 frames": lambda: changed(clip(1000), 12, lambda values: values - 5),
        "total, in 50 frames": lambda: changed(clip(1000), 50, lambda values: values - 5),
        "half a standard deviation, in all": lambda: clip(1000) - 0.5,
    }
    print(f"Simulated, {runs:,} runs each")
    for name, stream in streams.items():
        print(f"  {name}: {np.mean([bool(first_shift([clip(400)], [stream()], WINDOW)) for _ in range(runs)]):.1%}")
    print(f"Short references of alike frames, {runs // 5:,} runs each: no shift; total in 12 frames; in a third")
    for frames, alike in [(400, 0.9), (100, 0.9), (200, 0.95)]:
        found = [
            [
                bool(first_shift([clip(frames, alike)], [changed(clip(1000, alike), n, lambda old: old - 5)], WINDOW))
                for n in (0, 12, 333)
            ]
            for _ in range(runs // 5)
        ]
        print(f"  {frames} at {alike}: " + "; ".join(f"{share:.1%}" for share in np.mean(found, axis=0)))


def on_videos(videos: Series, runs: int) -> None:
    """Some videos are the reference, and another one is watched."""

    def dim(scores: np.ndarray) -> np.ndarray:
        return np.maximum(scores / 5, 0.05)

    streams: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "unchanged": lambda video: video,
        "a fifth of the score in 12 frames": lambda video: changed(video, 12, dim),
        "in a third": lambda video: changed(video, len(video) // 3, dim),
        "in all": dim,
        "no detection in 12 frames": lambda video: changed(video, 12, lambda _: np.nan),
    }
    for count in sorted({1, 3, len(videos) // 2, len(videos) - 1}):
        orders = [[videos[index] for index in rng.permutation(len(videos))] for _ in range(runs)]
        shares = {
            name: np.mean([bool(first_shift(order[:count], [stream(order[-1])], WINDOW)) for order in orders])
            for name, stream in streams.items()
        }
        print(f"  {count} in the reference: " + "; ".join(f"{name} {share:.0%}" for name, share in shares.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="*", type=Path)
    parser.add_argument("--runs", type=int, default=2000, help="Of the simulation. Real videos get a tenth as many.")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    simulate(options.runs)
    for path in options.results:
        videos = monitor(path, path).values
        print(f"{path}: {len(videos)} videos, {options.runs // 10} draws each")
        on_videos(videos, options.runs // 10)


if __name__ == "__main__":
    main()
