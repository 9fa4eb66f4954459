"""Monte Carlo sampling for any detector: from passes to candidates with their spread."""

from collections.abc import Collection, Iterable

from torch import Tensor

from uqdet.fusion.candidates import Candidates
from uqdet.inference.accumulate import BoxAccumulator, BoxMoments, ScoreAccumulator, ScoreMoments
from uqdet.models.shared.detector import PassOutputs


def sample(
    passes: Iterable[PassOutputs], pass_counts: Collection[int], min_score: float, stochastic: bool = True
) -> dict[int, Candidates]:
    """For each k of `pass_counts`, the candidates at which a mean score over the first k passes reaches `min_score`."""
    scores, boxes, moments = ScoreAccumulator(stochastic), BoxAccumulator(stochastic), {}
    for count, outputs in enumerate(passes, start=1):
        scores.add(outputs.scores, outputs.logit_variance)
        boxes.add(outputs.boxes, outputs.box_variance)
        if count in pass_counts:
            moments[count] = scores.snapshot(), boxes.snapshot()
    # Only now, because picking candidates makes a GPU wait for the host.
    return {count: _reaching(min_score, *each) for count, each in moments.items()}


def _reaching(min_score: float, scores: ScoreMoments, boxes: BoxMoments) -> Candidates:
    origin = (scores.mean.amax(dim=1) >= min_score).nonzero()[:, 0]
    return to_candidates(origin, scores.at(origin), boxes.at(origin))


def to_candidates(origin: Tensor, scores: ScoreMoments, boxes: BoxMoments) -> Candidates:
    """`boxes` are in pixels of the original image."""
    tensors = {
        "origin": origin,
        "boxes": boxes.mean,
        "scores": scores.mean,
        "score_variance": scores.variance,
        "expected_entropy": scores.expected_entropy,
        "logit_variance": scores.logit_variance,
        "aleatoric": boxes.aleatoric,
        "epistemic": boxes.epistemic,
    }
    return Candidates(**{name: values.cpu().numpy() for name, values in tensors.items() if values is not None})
