"""Two frames at once on a CPU."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from uqdet.models.threads import Item, Result, ahead


def side_by_side(run: Callable[[Item], Result], items: Iterable[Item], device: torch.device) -> Iterator[Result]:
    """`map(run, items)`. A CPU runs two at once on half its threads each, since small tensors leave threads idle."""
    threads = torch.get_num_threads()
    if device.type != "cpu" or threads % 2:
        yield from map(run, items)
        return
    try:
        yield from ahead(
            ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(threads // 2,)), run, items, 2
        )
    finally:
        torch.set_num_threads(threads)
