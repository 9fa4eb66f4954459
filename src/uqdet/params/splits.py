"""`splits`: how frames are dealt to train, val and test."""

from pydantic import PositiveInt

from uqdet.params.section import OpenShare, Section


class Splits(Section):
    seed: int = 0
    max_train_frames: PositiveInt | None = None
    held_out: OpenShare = 0.2
    """The share of frames for val and test together, in a data set that has no part of its own for them."""
