"""Sharing a CPU's cores among the network, the loading of images, and frames that run side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def loading_threads(workers: int, device: torch.device) -> int:
    """On a CPU, only the cores that the network leaves free: its threads wait for each other at every operation."""
    free = max((os.cpu_count() or 1) - torch.get_num_threads(), 0)
    return min(workers, free) if device.type == "cpu" else workers


def prefetched(load: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """`map(load, items)`, with threads working a few items ahead. Decoding and resizing release the GIL."""
    if workers == 0:
        return map(load, items)
    return _ahead(ThreadPoolExecutor(workers), load, items, 2 * workers)


def side_by_side(run: Callable[[Item], Result], items: Iterable[Item], device: torch.device) -> Iterator[Result]:
    """`map(run, items)`. A CPU runs two at once on half its threads each, since small tensors leave threads idle."""
    threads = torch.get_num_threads()
    if device.type != "cpu" or threads % 2:
        yield from map(run, items)
        return
    try:
        yield from _ahead(
            ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(threads // 2,)), run, items, 2
        )
    finally:
        torch.set_num_threads(threads)


def _ahead(
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: Iterable[Item], lead: int
) -> Iterator[Result]:
    with pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > lead:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
