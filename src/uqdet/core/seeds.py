"""Randomness that depends on names and a seed, never on the order of files."""

import hashlib
from collections.abc import Iterable, Mapping


def stable_seed(*parts: object) -> int:
    """A 63-bit number that is the same for the same parts in every process and on every machine."""
    digest = hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def shuffled(names: Iterable[str], *seed: object, drawn_by: Mapping[str, str] | None = None) -> list[str]:
    """Put the names in a seeded random order, whose prefixes are nested random subsets.

    `drawn_by` gives each name another that decides its place. Names that share that one stay together.
    """
    return sorted(names, key=lambda name: stable_seed(*seed, name if drawn_by is None else drawn_by[name]))


def random_rows(rows: int, count: int, *seed: object) -> list[int]:
    """`count` of the numbers below `rows`, in rising order. A smaller choice lies within a larger one."""
    return sorted(map(int, shuffled(map(str, range(rows)), *seed)[:count]))
