"""When an interval is not enough for a verdict, because our protocol may have decided it."""

from collections.abc import Sequence

from uqdet.analysis.claim_list import Claim
from uqdet.analysis.claim_rows import ClaimRow
from uqdet.analysis.flags import OFTEN_FULL, Flags
from uqdet.stats.seeds import MIN_SEEDS


def obstacle(claim: Claim, row: ClaimRow, interval: tuple[float, float], flags: Flags, baseline: Sequence[str]) -> str:
    """Why the row may have no verdict, or nothing. `baseline` is what the claim compares it with, if anything."""
    value, side = row.found.value, claim.side
    if flags.learned_nothing([*row.members, *baseline]) or flags.learned_nothing(row.members, row.group):
        return "a model that it rests on learned nothing"
    if flags.share_at_limit([*row.members, *baseline], claim.low_scores) > OFTEN_FULL:
        return f"over {OFTEN_FULL:.0%} of the frames reach the limit on detections, which cuts the scores that it reads"
    if any((other in side) != (value in side) for other in row.floors):
        return "it points the other way from a higher floor on the score"
    # More training may close a gap. That matters unless every smaller gap gets the same verdict.
    behind = baseline if claim.ahead * value > 0 else row.members
    if claim.ahead and flags.still_learning(behind) and side.verdict(*sorted((0, value))) == "inconclusive":
        return "the model that is behind was still learning"
    chance = claim.retraining
    if chance and row.found.seeds < MIN_SEEDS and chance.verdict(*interval) in ("holds", "inconclusive"):
        return f"two like trainings may give a ratio {chance}, so it takes {MIN_SEEDS} seeds"
    return ""


def under_training(row: ClaimRow, flags: Flags, baseline: Sequence[str]) -> str:
    """A note for a verdict that stands."""
    if flags.still_learning([*row.members, *baseline]) or flags.still_learning(row.members, row.group):
        return "under-trained: a validation loss was still falling"
    return ""
