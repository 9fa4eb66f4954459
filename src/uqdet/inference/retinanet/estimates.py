"""What sparse sampling and moments deliver: moments of the anchors of chosen cells."""

from dataclasses import dataclass

import torch
from torch import Tensor

from uqdet.fusion.candidates import Candidates
from uqdet.inference.accumulate import BoxMoments, ScoreMoments
from uqdet.inference.sampling import to_candidates
from uqdet.models.retinanet.encoded import EncodedPyramid


@dataclass(frozen=True)
class Scores:
    """Each field but `cells` is `(cells, anchors, classes)`, or None where the model has no such thing."""

    cells: Tensor
    """Ascending indices into the pyramid's cells."""
    mean: Tensor
    variance: Tensor | None = None
    expected_entropy: Tensor | None = None
    logit_variance: Tensor | None = None

    def cells_reaching(self, score: float) -> Tensor:
        return self.cells[self.mean.flatten(1).amax(dim=1) >= score]


@dataclass(frozen=True)
class Offsets:
    """Each field but `cells` is `(cells, anchors, 4 or 10)`, in the units of the box coding, or None."""

    cells: Tensor
    mean: Tensor
    epistemic: Tensor | None = None
    aleatoric: Tensor | None = None


def candidates_of(image: EncodedPyramid, scores: Scores, offsets: Offsets, min_score: float) -> Candidates:
    """The anchors at which a score reaches `min_score`. `offsets` must hold their cells."""
    row, anchor = (scores.mean.amax(dim=2) >= min_score).nonzero().unbind(dim=1)
    cell = scores.cells[row]
    origin = cell * image.anchors.shape[1] + anchor
    box_row = torch.searchsorted(offsets.cells, cell)
    of_scores = ScoreMoments(scores.mean, scores.variance, scores.expected_entropy, scores.logit_variance)
    mean, epistemic, aleatoric = BoxMoments(offsets.mean, offsets.epistemic, offsets.aleatoric).at(box_row, anchor)
    boxes = BoxMoments(
        image.in_pixels(mean, origin), *(image.in_square_pixels(part, origin) for part in (epistemic, aleatoric))
    )
    return to_candidates(origin, of_scores.at(row, anchor), boxes)
