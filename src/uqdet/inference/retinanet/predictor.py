"""RetinaNet's predictor, which adds the methods sparse and moments. Both compute only cells that pass a screen."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from uqdet.fusion.candidates import Candidates
from uqdet.inference.params import Method
from uqdet.inference.predictor import PLAIN, LoadFrames, Predictor
from uqdet.inference.retinanet.audit import audit_screen, frames_to_audit
from uqdet.inference.retinanet.estimates import Offsets, Scores, candidates_of
from uqdet.inference.retinanet.moments import MomentsScale, estimate_moments, supports_moments
from uqdet.inference.retinanet.sparse import plain_pass, sample_cells
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.models.retinanet.encoded import EncodedPyramid
from uqdet.models.shared.inputs import Frame


@dataclass(frozen=True)
class RetinaNetPredictor(Predictor):
    model: RetinaNet
    scale: MomentsScale | None = None
    """The method moments needs it."""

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
        """With its screen as wide as these frames need, or turned off."""
        if self.method not in ("sparse", "moments"):
            return self
        frames = load(frames_to_audit(names, self.settings))
        screen, record = audit_screen((self._plain_scores(frame, pass_counts) for frame in frames), self.settings)
        if screen is None and self.method == "sparse":
            return replace(self.with_settings(method="dense"), audit=record | {"threshold": None})
        widened = self.with_settings(screen=screen or 0.0)
        return replace(widened, audit=record | {"threshold": widened.screen_threshold})

    def plain_pass(self, image: EncodedPyramid) -> Candidates:
        return candidates_of(image, *plain_pass(image, self.settings.min_score), self.settings.min_score)

    def sample(self, image: EncodedPyramid, pass_counts: Collection[int]) -> dict[int, Candidates]:
        if self.method == "dense":
            return super().sample(image, pass_counts)
        estimates = self.estimate(image, pass_counts)
        return {passes: candidates_of(image, *each, self.settings.min_score) for passes, each in estimates.items()}

    def estimate(self, image: EncodedPyramid, pass_counts: Collection[int]) -> dict[int, tuple[Scores, Offsets]]:
        """The moments on the cells that pass the screen, by number of passes."""
        cells, min_score = image.all_cells[image.best_plain_score >= self.screen_threshold], self.settings.min_score
        if self.method == "moments":
            assert self.scale is not None
            return {self.passes: estimate_moments(image, cells, self.scale, min_score)}
        return sample_cells(image, self.keys(image.frame), pass_counts, cells, min_score, self.memory_bytes)

    def _plain_scores(self, frame: Frame, pass_counts: Collection[int]) -> np.ndarray:
        """What the screen sees of each detection that sampling every cell gives. If all pass, sparse gives the same."""
        unscreened = self.with_settings(method="sparse", screen=0.0)
        with unscreened.encode(frame) as image:
            results = unscreened.detect(image, set(pass_counts) - {PLAIN}).values()
            cells = np.concatenate([fused.candidates.origin for fused in results]) // image.anchors.shape[1]
            return image.best_plain_score.cpu().numpy()[cells]
