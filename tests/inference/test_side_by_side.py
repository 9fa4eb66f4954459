import threading

import numpy as np
import pytest
import torch

from tests.inference.predictors import predictor
from tests.models.models import CPU, noise_image
from uqdet.inference.frames import side_by_side


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(before)


def test_two_frames_are_in_the_network_at_once_and_keep_their_order(two_threads, monkeypatch):
    chosen = predictor(method="sparse")
    frames = [chosen.frame(str(seed), noise_image(seed)) for seed in range(4)]
    expected = [chosen.run(frame)[5] for frame in frames]
    meeting, prefix = threading.Barrier(2, timeout=60), chosen.model.backbone.prefix
    monkeypatch.setattr(chosen.model.backbone, "prefix", lambda images: (meeting.wait(), prefix(images))[1])
    for alone, result in zip(expected, side_by_side(chosen.run, frames, CPU), strict=True):
        assert result[5].name == alone.name
        np.testing.assert_allclose(result[5].columns["score"], alone.columns["score"], rtol=1e-4)
