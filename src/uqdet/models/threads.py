"""Work in threads beside the network."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def loading_threads(workers: int, device: torch.device) -> int:
    """How many threads may load images.

    On a CPU they get only the cores that the network leaves free, since its threads wait for each other at every step.
    """
    free = max((os.cpu_count() or 1) - torch.get_num_threads(), 0)
    return min(workers, free) if device.type == "cpu" else workers


def prefetched(load: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """`map(load, items)`, with threads working a few items ahead. Decoding and resizing release the GIL."""
    if workers == 0:
        return map(load, items)
    return ahead(ThreadPoolExecutor(workers), load, items, 2 * workers)


def ahead(
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: Iterable[Item], lead: int
) -> Iterator[Result]:
    """`map(work, items)` in the pool, which stays `lead` items ahead of the reader and is shut down at the end."""
    with pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > lead:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
