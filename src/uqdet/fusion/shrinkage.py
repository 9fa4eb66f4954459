"""Shrinking the variance of a few pooled boxes toward a prior, since few boxes often agree by chance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uqdet.core.boxes import side_lengths
from uqdet.core.covariance import widened
from uqdet.core.errors import UqdetError
from uqdet.fusion.candidates import Candidates
from uqdet.tables.provenance import Form

_PRIOR_BOXES = 4
"""The prior weighs as much as this many further boxes."""


def shrunk(pooled: Candidates, prior: float) -> Candidates:
    """With the variance of n boxes as (4 (`prior` x the side's length)² + (n - 1) x their own) / (4 + n - 1).

    A lone box keeps the variance that pooling gave it by convention, unless the prior's is larger.
    """
    if not prior or pooled.epistemic is None or pooled.group_size is None:
        return pooled
    expected = widened((prior * side_lengths(pooled.boxes)) ** 2, pooled.variance_width)
    weight = _PRIOR_BOXES / (_PRIOR_BOXES + pooled.group_size - 1)
    variance = weight * expected + (1 - weight) * pooled.epistemic
    keeps_own = (pooled.group_size == 1) & (pooled.epistemic[:, :1] > expected[:, :1])
    return replace(pooled, epistemic=np.where(keeps_own, pooled.epistemic, variance))


def shrunk_merge(pooled: Candidates, forms: Sequence[Form | None], prior: float) -> tuple[Candidates, Form]:
    """The pooled passes of `merge`, and their form, given the form of each pass.

    Passes that were shrunk before, or that state a variance for the whole of their error, are not shrunk.
    """
    validate_prior(prior)
    stated = [form for form in forms if form] or [Form()]
    if len({form.scores for form in stated}) > 1:
        raise UqdetError("some passes have corrected scores, and others do not. Predict all with the same --scores.")
    earlier = max(form.box_prior for form in stated)
    own = 0.0 if earlier or pooled.aleatoric is not None else prior
    form = Form(scores=stated[0].scores, box_prior=earlier or own, canvas=any(form.canvas for form in stated))
    return shrunk(pooled, own), form


def validate_prior(prior: float) -> None:
    if not 0 <= prior <= 1:
        raise UqdetError(f"box_prior is {prior}. Give a share of the box's size, such as 0.08, or 0 for none.")
