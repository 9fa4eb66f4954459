"""When rows that make no sense are slips in a sound file, and when they show that the file is of another format."""

from collections.abc import Callable

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.tables.conventions import HIGHEST_FUSED

Place = Callable[[int], str]
"""From a row's position to how a message names it."""
ROUNDING = 1e-6
"""By how much a score or a variance may pass its limit."""
ODD_SHARE = 0.05
ODD_LABEL = "(odd row)"
"""The class of an odd row that has to stay in its place. No labels or calibration have it."""
NO_NAME = "(no name)"
"""The class of a detection whose class is blank. It is left out like any class that the labels lack."""
_MANY_GOOD = 50
_BELOW_ONE = 1e-9


def are_few(odd: int, total: int) -> bool:
    """Whether `odd` of `total` rows are slips: a small share, beside enough good rows to show the format."""
    return odd == 0 or (odd <= ODD_SHARE * total and total - odd >= _MANY_GOOD)


def require_few(odd: np.ndarray, place: Place, fault: str, advice: str, earlier: int = 0) -> None:
    """Refuse the rows of a mask, unless they are few together with the `earlier` odd rows."""
    if odd.any() and not are_few(earlier + int(odd.sum()), len(odd)):
        more = f"; {odd.sum():,} of {len(odd):,} rows are odd" if odd.sum() > 1 else ""
        raise UqdetError(f"{place(int(odd.argmax()))}: {fault}{more}. {advice}")


def how_many(which: np.ndarray, place: Place, where: str, fault: str = "") -> str:
    """Say how many rows a mask has, and where the first is, as in `2 of 206 (first: line 8)`."""
    first = place(int(which.argmax())).removeprefix(where).lstrip(",:/ ")
    return f"{which.sum():,} of {len(which):,} (first: {': '.join(filter(None, [first, fault]))})"


def as_probabilities(
    score: np.ndarray, place: Place, where: str, *, may_be_few: bool = False
) -> tuple[np.ndarray, list[str]]:
    """Bring stray and fused scores into 0 to 1, with remarks. Those above 1 keep their order, and so their AP.

    Results that `may_be_few` can be a single frame's, or cut at a high score, so that most fused scores pass 1.
    """
    negative, above, far = score < 0, score > 1 + ROUNDING, score > HIGHEST_FUSED
    if not (outside := negative | above).any():
        return score, []
    # Percent may well be mostly below 1, but then it leaves no gap above 1.
    are_slips = are_few(int(outside.sum()), len(score)) and not (far.any() and (above & ~far).any())
    are_fused = not (negative | far).any() and (may_be_few or above.mean() < 0.5)
    if not (are_slips or are_fused):
        highest = int(np.nanargmax(score))
        if not negative.any() and HIGHEST_FUSED < score[highest] <= 100:
            raise UqdetError(
                f"{place(highest)}: the score {score[highest]:g} looks like percent. Give scores from 0 to 1."
            )
        raise UqdetError(
            f"{place(int(outside.argmax()))}: the score is not from 0 to 1. Give probabilities, not logits or sums."
        )
    kinds = {"above 1 count as 1, and keep their order": above, "below 0 count as 0": negative}
    remarks = [f"scores {what}: {how_many(which, place, where)}." for what, which in kinds.items() if which.any()]
    return np.where(score >= 1, 1 - _BELOW_ONE / score.clip(min=1), score.clip(min=0)), remarks
