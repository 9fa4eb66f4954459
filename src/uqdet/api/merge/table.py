"""From the tables of several passes to one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.covariance import DIAGONAL, FULL
from uqdet.fusion.candidates import Candidates
from uqdet.fusion.passes import ABSENT, cluster, pool
from uqdet.tables.detections import REQUIRED_COLUMNS, Detections, Provenance, VariancePart, covariance_columns

FOUND_BY = "found_by"
"""The column that counts the passes in which a detection was found."""


def fingerprint(detections: Detections) -> int:
    """The same for the same detections in any order."""
    return int(pd.util.hash_pandas_object(detections.rows[REQUIRED_COLUMNS], index=False).to_numpy().sum())


def merged_detections(passes: Sequence[Detections], iou: float, provenance: Provenance) -> Detections:
    """By image, and within one best first."""
    passes = sorted(passes, key=fingerprint)  # so that even exact ties break the same way in any order
    found = [each for each in passes if len(each.rows)] or passes
    rows = pd.concat([each.rows[REQUIRED_COLUMNS] for each in found], ignore_index=True)
    source = np.repeat(np.arange(len(found)), [len(each.rows) for each in found])
    candidates, stated_part = _candidates(found)
    label, score = pd.factorize(rows["label"], sort=True)[0], candidates.scores[:, 0]
    clusters = [np.empty((0, len(passes)), int)]
    for own in rows.groupby("image").indices.values():
        members = cluster(candidates.boxes[own], label[own], score[own], source[own], len(passes), iou)
        clusters.append(np.where(members == ABSENT, ABSENT, own[members]))
    members = np.concatenate(clusters)
    pooled = pool(candidates, members, iou)
    table = rows.loc[members[:, 0], ["image", "label"]].reset_index(drop=True)
    for names, values in (
        (CORNERS, pooled.boxes),
        (["score"], pooled.scores),
        (["score_var"], pooled.score_variance),
        (["expected_entropy"], pooled.expected_entropy),
        (covariance_columns(stated_part)[: pooled.variance_width], pooled.aleatoric),
        (covariance_columns("epistemic")[: pooled.variance_width], pooled.epistemic),
        ([FOUND_BY], (members != ABSENT).sum(axis=1, keepdims=True)),
    ):
        if values is not None:
            table[list(names)] = values
    table = table.sort_values(["image", "score"], ascending=[True, False], kind="stable", ignore_index=True)
    frames = pd.concat([each.frames for each in passes]).groupby("image", as_index=False).first()
    return Detections(table, frames, provenance)


def _candidates(passes: Sequence[Detections]) -> tuple[Candidates, VariancePart]:
    """With what all passes state themselves. Where its parts are unknown or differ, `aleatoric` holds the total."""

    def column(name: str) -> np.ndarray | None:
        return _joined([each.rows[[name]].to_numpy(float) if each.has(name) else None for each in passes])

    def variance(*parts: VariancePart) -> np.ndarray | None:
        width = FULL if any(each.has_full_covariance for each in passes) else DIAGONAL
        return _joined([each.covariance_rows(*parts, width=width) for each in passes])

    parts = {tuple(each.has(f"{part}_var_left") for part in ("aleatoric", "epistemic")) for each in passes}
    by_parts = len(parts) == 1 and not any(each.has("box_var_left") for each in passes)
    scores = np.concatenate([each.rows[["score"]].to_numpy(float) for each in passes])
    candidates = Candidates(
        origin=np.arange(len(scores)),
        boxes=np.concatenate([each.boxes for each in passes]),
        scores=scores,
        score_variance=column("score_var"),
        expected_entropy=column("expected_entropy"),
        aleatoric=variance("aleatoric") if by_parts else variance(),
        epistemic=variance("epistemic") if by_parts else None,
    )
    return candidates, "aleatoric" if by_parts else "box"


def _joined(values: Sequence[np.ndarray | None]) -> np.ndarray | None:
    given = [each for each in values if each is not None]
    return np.concatenate(given) if len(given) == len(values) else None
