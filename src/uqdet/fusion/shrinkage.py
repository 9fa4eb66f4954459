"""Shrinking the variance of a few pooled boxes toward a prior, since few boxes often agree by chance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uqdet.core.boxes import side_lengths
from uqdet.core.covariance import widened
from uqdet.core.errors import UqdetError
from uqdet.fusion.candidates import Candidates
from uqdet.tables.provenance import Form


def shrunk(pooled: Candidates, prior: float) -> Candidates:
    """Add (`prior` x the side's length)² x 4 / (n + 2) to the variance of n pooled boxes. Two boxes get it in full.

    The measured variance keeps its whole weight, since boxes that disagree do show a larger error.
    """
    if not prior or pooled.epistemic is None or pooled.group_size is None:
        return pooled
    expected = widened((prior * side_lengths(pooled.boxes)) ** 2, pooled.variance_width)
    return replace(pooled, epistemic=pooled.epistemic + expected * 4 / (pooled.group_size + 2))


def fitted_prior(pooled: Candidates, errors: np.ndarray) -> float:
    """The prior under which these `(n, 4)` errors in pixels are most likely as Gaussians, to three decimals."""

    def nll(prior: float) -> float:
        variance = shrunk(pooled, prior).epistemic
        assert variance is not None
        return float(np.sum(errors**2 / variance[:, :4] + np.log(variance[:, :4])))

    return min((np.arange(1, 501) / 1000).tolist(), key=nll)


def shrunk_merge(
    pooled: Candidates, forms: Sequence[Form | None], prior: float, keeps_variances: bool
) -> tuple[Candidates, Form]:
    """Shrink the pooled passes of `merge` toward the prior, and work out their Form from that of each pass.

    If it keeps the passes' own variances, and these were shrunk or stand for the whole error, it is not shrunk.
    """
    stated = [form for form in forms if form] or [Form()]
    earlier = max(form.box_prior for form in stated) if keeps_variances else 0.0
    own = 0.0 if earlier or pooled.aleatoric is not None else prior
    form = Form(
        scores="corrected" if any(form.scores == "corrected" for form in stated) else "published",
        box_prior=earlier or own,
        canvas=any(form.canvas for form in stated),
    )
    return shrunk(pooled, own), form


def validate_prior(prior: float) -> None:
    if not 0 <= prior <= 1:
        raise UqdetError(f"box_prior is {prior}. Give a share of the box's size, such as 0.08, or 0 for none.")
