"""Monte Carlo sampling for any detector: from passes to candidates with their spread."""

from collections.abc import Collection, Iterable

from torch import Tensor

from uqdet.fusion.candidates import Candidates
from uqdet.inference.accumulate import BoxAccumulator, BoxMoments, ScoreAccumulator, ScoreMoments
from uqdet.inference.frames import PassOutputs


def sample(
    passes: Iterable[PassOutputs], pass_counts: Collection[int], min_score: float, stochastic: bool = True
) -> dict[int, Candidates]:
    """For each k of `pass_counts`, the candidates at which a mean score over the first k passes reaches `min_score`."""
    return {count: _reaching(min_score, *each) for count, each in moments_of(passes, pass_counts, stochastic).items()}


def moments_of(
    passes: Iterable[PassOutputs], pass_counts: Collection[int], stochastic: bool
) -> dict[int, tuple[ScoreMoments, BoxMoments]]:
    """The moments of every candidate's scores and box, after each of `pass_counts`."""
    scores, boxes = ScoreAccumulator(pass_counts, stochastic), BoxAccumulator(pass_counts, stochastic)
    for outputs in passes:
        scores.add(outputs.scores, outputs.logit_variance)
        boxes.add(outputs.boxes, outputs.box_variance)
    return {count: (scores.after(count), boxes.after(count)) for count in sorted(pass_counts)}


def _reaching(min_score: float, scores: ScoreMoments, boxes: BoxMoments) -> Candidates:
    origin = (scores.mean.amax(dim=1) >= min_score).nonzero()[:, 0]
    return to_candidates(origin, scores.at(origin), boxes.at(origin))


def to_candidates(origin: Tensor, scores: ScoreMoments, boxes: BoxMoments) -> Candidates:
    """Move the moments into NumPy. `boxes` are in pixels of the original image."""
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
