"""RetinaNet's predictor, which adds the methods sparse and moments. Both compute only cells that pass a screen."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from uqdet.core.seeds import shuffled
from uqdet.fusion.candidates import Candidates
from uqdet.inference.frames import Frame
from uqdet.inference.params import Inference, Method, MomentsScale
from uqdet.inference.predictor import PLAIN, LoadFrames, Predictor
from uqdet.inference.retinanet.encoded import EncodedPyramid, Offsets, Scores
from uqdet.inference.retinanet.moments import estimate_moments, propagate, score_moments, supports_moments
from uqdet.inference.retinanet.sparse import best_sampled_score, plain_pass, sample_cells, screening_pays
from uqdet.models.retinanet.detector import RetinaNet

_REFERENCE_PASSES = 30
ROUNDS = 3
"""The audit's rounds, of `audit_frames` frames each: one to set the screen, and up to two to try it."""
# A few frames do not show the lowest plain score that a detection can have, so the screen goes well below theirs.
MARGIN = 0.6
_SUSPECT = 0.5
"""The share of `min_score` from which one dropout pass puts a cell that the screen left out under suspicion."""
_SPARE = 10
"""A frame without detections shows nothing, so up to this many times the frames of all rounds are tried."""


def frames_to_audit(names: Sequence[str], settings: Inference) -> list[str]:
    """The frames to audit, in order. None of them, if they are so few that an audit costs as much as no screen."""
    count = ROUNDS * settings.audit_frames
    if len(names) <= count:
        return []
    drawn = shuffled(names, settings.seed, "audit")
    first = set(drawn[:count])
    return [name for name in names if name in first] + drawn[count : _SPARE * count]


class Trial(NamedTuple):
    """What sampling every cell of one frame gives. Each array has one entry for each detection."""

    plain: np.ndarray
    """The plain score of its cell."""
    is_kept: Callable[[float], np.ndarray]
    """Whether it is still found under a given value of `settings.screen`."""


def audit_screen(frames: Iterable[Trial], settings: Inference) -> tuple[float | None, dict[str, Any]]:
    """The value for `settings.screen`, or None if no screen passes, and the record of the last trial.

    A screen is accepted only on frames that had no part in setting it. It stays open if too few have detections.
    """
    screen, remaining = settings.screen, (trial for trial in frames if len(trial.plain))
    record: dict[str, Any] = {"kept": None, "frames": 0, "detections": 0}
    for number in range(ROUNDS):
        if len(batch := list(islice(remaining, settings.audit_frames))) < settings.audit_frames:
            return 0.0, record
        plain = np.concatenate([trial.plain for trial in batch])
        if number > 0:
            kept = float(np.concatenate([trial.is_kept(screen) for trial in batch]).mean())
            record = {"kept": kept, "frames": len(batch), "detections": len(plain)}
            if kept >= settings.audit_min_kept:
                return screen, record
        screen = min(screen, MARGIN * float(plain.min()) / settings.min_score)
    return None, record


@dataclass(frozen=True)
class RetinaNetPredictor(Predictor):
    model: RetinaNet

    def encoded(self, frame: Frame) -> EncodedPyramid:
        return EncodedPyramid(self.model, frame)

    @property
    def method(self) -> Literal["plain"] | Method:
        if not self.model.spec.is_stochastic:
            return "plain"
        if self.model.spec.augment:  # the screen is audited on one view alone
            return "dense"
        if self.settings.method == "moments" and not supports_moments(self.model.spec):
            return "sparse"
        return self.settings.method

    @property
    def screen_threshold(self) -> float:
        return self.settings.screen * self.settings.min_score

    def audited(self, names: Sequence[str], load: LoadFrames, pass_counts: Collection[int] = ()) -> Self:
        """Widen the screen as far as these frames need. Turn it off if it is unsafe or saves no time."""
        if self.method not in ("sparse", "moments"):
            return self
        frames = iter(load(frames_to_audit(names, self.settings)))
        first = list(islice(frames, self.settings.audit_frames))
        audited = chain(first, frames) if self._screen_pays(first) else ()
        screen, record = audit_screen((self._trial(frame, pass_counts) for frame in audited), self.settings)
        if screen is None and self.method == "sparse":
            return replace(self.with_settings(method="dense"), audit=record | {"threshold": None})
        if screen and screen < self.settings.screen and not self.with_settings(screen=screen)._screen_pays(first):
            screen, record = audit_screen((), self.settings)
        widened = self.with_settings(screen=screen or 0.0)
        return replace(widened, audit=record | {"threshold": widened.screen_threshold})

    def fit_scale(self, frames: Iterable[Frame]) -> MomentsScale | None:
        """Match the mean standard deviations of scores and sides, on the anchors that reach `min_score`."""
        sampler = self.with_settings(method="sparse", passes=_REFERENCE_PASSES)
        model, logits, boxes = self.model, [], []
        for frame in frames:
            with sampler.encode(frame) as image:
                scores, offsets = sampler.estimate(image, {sampler.passes})[sampler.passes]
                sampled, epistemic = scores.moments.variance, offsets.moments.epistemic
                assert sampled is not None and epistemic is not None
                passed = scores.moments.mean >= self.settings.min_score
                mean, variance = propagate(image, model.class_subnet, scores.cells)
                logits.append(torch.stack([mean[passed], variance[passed], sampled[passed]]))
                has_box = passed.any(dim=2)[torch.searchsorted(scores.cells, offsets.cells)]
                _, variance = propagate(image, model.box_subnet, offsets.cells)
                boxes.append(torch.stack([variance[..., :4][has_box], epistemic[has_box]]).flatten(1))
        if not any(part.shape[1] for part in logits):
            return None
        mean, variance, sampled = torch.cat(logits, dim=1)
        logit = 1.0
        # The score's standard deviation is nearly proportional to the logit's, so this settles in a few rounds.
        for _ in range(8):
            propagated = score_moments(torch.empty(0), mean, variance, logit).moments.variance
            assert propagated is not None
            logit *= float(sampled.sqrt().sum() / propagated.sqrt().sum())
        propagated_box, sampled_box = torch.cat(boxes, dim=1).sqrt().sum(dim=1)
        return MomentsScale(logit=logit, box=float(sampled_box / propagated_box))

    def plain_pass(self, image: EncodedPyramid) -> Candidates:
        return image.candidates(*plain_pass(image, self.settings.min_score), self.settings.min_score)

    def sample(self, image: EncodedPyramid, pass_counts: Collection[int]) -> dict[int, Candidates]:
        if self.method == "dense":
            return super().sample(image, pass_counts)
        estimates = self.estimate(image, pass_counts)
        return {passes: image.candidates(*each, self.settings.min_score) for passes, each in estimates.items()}

    def estimate(self, image: EncodedPyramid, pass_counts: Collection[int]) -> dict[int, tuple[Scores, Offsets]]:
        """The moments by number of passes: on the cells that pass the screen, or on all if it fails on this frame.

        The audit saw other frames. So cells that the screen left out, but that one dropout pass scores high, are
        computed too, and the screen has failed if one of them reaches `min_score`.
        """
        if self.settings.screen > 0:
            min_score, passed = self.settings.min_score, image.best_plain_score >= self.screen_threshold
            suspect = best_sampled_score(image, self.keys(image.frame)[:1]) >= _SUSPECT * min_score
            found = self._estimate_on(image, image.all_cells[passed | suspect], pass_counts, is_screened=True)
            if all(passed[scores.cells_reaching(min_score)].all() for scores, _ in found.values()):
                return found
        return self._estimate_on(image, image.all_cells, pass_counts, is_screened=False)

    def _estimate_on(
        self, image: EncodedPyramid, cells: Tensor, pass_counts: Collection[int], is_screened: bool
    ) -> dict[int, tuple[Scores, Offsets]]:
        min_score = self.settings.min_score
        if self.method == "moments":
            assert self.scale is not None
            return {self.passes: estimate_moments(image, cells, self.scale, min_score)}
        return sample_cells(
            image, self.keys(image.frame), pass_counts, cells, min_score, self.memory_bytes, is_screened
        )

    def _screen_pays(self, frames: Sequence[Frame]) -> bool:
        if self.method == "moments" or not frames:
            return True
        with ExitStack() as stack:
            images = [stack.enter_context(self.encode(frame)) for frame in frames]
            return screening_pays(images, self.screen_threshold, self.passes)

    def _trial(self, frame: Frame, pass_counts: Collection[int]) -> Trial:
        """Sample every cell of a frame. A screen keeps a detection if it samples that one's cell to the end."""
        unscreened = self.with_settings(method="sparse", screen=0.0)
        with unscreened.encode(frame) as image:
            found = unscreened.detect(image, set(pass_counts) - {PLAIN})
            cells = {count: fused.candidates.origin // image.anchors.shape[1] for count, fused in found.items()}
            plain = image.best_plain_score.cpu().numpy()[np.concatenate(list(cells.values()))]

        def is_kept(screen: float) -> np.ndarray:
            screened = self.with_settings(screen=screen)
            if self.method == "moments":
                return plain >= screened.screen_threshold
            with screened.encode(frame) as image:
                # Without the check of each frame, which would hide a screen so narrow that many frames run twice.
                passed = image.all_cells[image.best_plain_score >= screened.screen_threshold]
                sampled = screened._estimate_on(image, passed, set(cells), is_screened=screen > 0)
            return np.concatenate([np.isin(own, sampled[count][0].cells.cpu().numpy()) for count, own in cells.items()])

        return Trial(plain, is_kept)


PREDICTOR = RetinaNetPredictor
