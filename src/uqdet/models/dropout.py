"""Dropout whose masks are a hash of (key, layer, cell, channel), not the next draws of a generator.

So any cell's mask can be had without drawing the others: sparse and dense inference see the same masks, and no result
depends on batching, on the number of processes or on where a run was resumed.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from uqdet.core.methods import Method
from uqdet.core.seeds import stable_seed
from uqdet.models.devices import sent
from uqdet.models.noise import LEVELS, Noise, factors

# The constants of SplitMix64 (Steele et al. 2014), as signed integers.
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_MIX_1 = 0xBF58476D1CE4E5B9 - 2**64
_MIX_2 = 0x94D049BB133111EB - 2**64
_DRAWS_PER_WORD = 4


def mask_keys(seeds: Iterable[object], device: torch.device) -> Tensor:
    """`(n,)` one key per pass or per training sample."""
    return sent(torch.tensor([stable_seed(seed) for seed in seeds], dtype=torch.int64), device)


@dataclass(frozen=True)
class Masks:
    """The masks of `len(keys)` passes. `site` names the layer; a cell is a position in its feature map."""

    keys: Tensor
    rate: float
    whole_channels: bool = False
    noise: Method[Noise] | None = None
    """None is Bernoulli dropout."""

    @property
    def equivalent_rate(self) -> float:
        """The rate at which Bernoulli dropout has the same variance."""
        return self.rate if self.noise is None else 1 - 1 / (1 + float(factors(self.noise, self.rate).var()))

    def at(self, site: str, cells: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
        """`(passes, cells, channels)` factors with mean 1; `(passes, 1, channels)` for whole channels."""
        if self.whole_channels:
            cells = cells.new_zeros(1)
        rows = _mix((self.keys ^ stable_seed(site))[:, None] + cells * _GOLDEN)
        # Both operands are well mixed already, so one short round is enough, and this part touches every element.
        words = (rows[:, :, None] ^ _channel_keys(channels, cells.device)).mul_(_MIX_1)
        draws = words.bitwise_xor_(words >> 32).mul_(_MIX_2).view(torch.int16)
        # bfloat16 would round 1 / (1 - rate), and so bias every layer the same way.
        dtype = torch.float32 if dtype == torch.bfloat16 else dtype
        if self.noise is not None:
            table = _factors(self.noise, self.rate, dtype, cells.device)
            return table.index_select(0, draws.int().add_(LEVELS // 2).flatten()).view(draws.shape)
        lowest_kept = min(round(self.rate * LEVELS), LEVELS - 1) - LEVELS // 2
        return draws.ge_(lowest_kept).to(dtype).mul_(1 / (1 - self.rate))

    def drop(self, features: Tensor, site: str) -> Tensor:
        """`(passes or 1, channels, height, width)` features to `(passes, channels, height, width)`."""
        return next(self.drop_levels([features], site))

    def drop_levels(self, levels: Sequence[Tensor], site: str) -> Iterator[Tensor]:
        """`drop` for several feature maps, whose cells are numbered in a row. One hash serves them all."""
        first, sizes = levels[0], [level.shape[2] * level.shape[3] for level in levels]
        mask = self.at(site, torch.arange(sum(sizes), device=first.device), first.shape[1], first.dtype)
        if self.whole_channels:
            return (level * mask[:, 0, :, None, None] for level in levels)
        parts = zip(levels, mask.split(sizes, dim=1), strict=True)
        return (level * part.unflatten(1, level.shape[2:]).permute(0, 3, 1, 2) for level, part in parts)


def _mix(words: Tensor) -> Tensor:
    words = (words ^ _shift_right(words, 30)) * _MIX_1
    words = (words ^ _shift_right(words, 27)) * _MIX_2
    return words ^ _shift_right(words, 31)


def _shift_right(words: Tensor, bits: int) -> Tensor:
    """A logical shift; torch's own copies the sign bit."""
    return (words >> bits) & (2 ** (64 - bits) - 1)


@cache
def _factors(noise: Method[Noise], rate: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.from_numpy(factors(noise, rate)).to(device, dtype)


@cache
def _channel_keys(channels: int, device: torch.device) -> Tensor:
    return mask_keys(range(channels // _DRAWS_PER_WORD), device)
