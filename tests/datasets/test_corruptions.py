import numpy as np
import pytest
from PIL import Image

from uqdet.core.errors import UqdetError
from uqdet.core.params import validate
from uqdet.datasets.corruptions import CORRUPTIONS, corrupt
from uqdet.datasets.shifts import Shifts

COARSE = np.random.default_rng(0).integers(40, 216, (12, 20, 3), dtype=np.uint8)
PIXELS = np.array(Image.fromarray(COARSE).resize((160, 96), Image.Resampling.NEAREST))


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_each_severity_lies_further_from_the_frame_and_is_repeatable(name):
    frames = [corrupt(PIXELS, name, severity, 0, "a") for severity in range(6)]
    assert {(frame.shape, frame.dtype) for frame in frames} == {(PIXELS.shape, PIXELS.dtype)}
    errors = [np.abs(frame.astype(float) - PIXELS).mean() for frame in frames]
    assert errors[0] == 0 and (np.diff(errors) > 0).all()
    assert np.array_equal(corrupt(PIXELS, name, 3, 0, "a"), frames[3])
    others = corrupt(PIXELS, name, 3, 1, "a"), corrupt(PIXELS, name, 3, 0, "b")
    assert [np.array_equal(other, frames[3]) for other in others] == [name in ("blur", "jpeg")] * 2


@pytest.mark.parametrize("side", [200, 800])
def test_an_edge_is_blurred_over_the_same_share_of_any_frame(side):
    edge = np.zeros((side, side, 3), np.uint8)
    edge[:, side // 2 :] = 255
    kernel = np.diff(corrupt(edge, "blur", 5, 0, "a")[0, :, 0].astype(float))
    assert np.sqrt(np.cov(np.arange(side - 1), aweights=kernel, ddof=0)) / side == pytest.approx(0.016, rel=0.05)


def test_noise_and_low_light_have_their_stated_strength():
    grey = np.full((200, 200, 3), 128, np.uint8)
    assert corrupt(grey, "noise", 3, 0, "a").std() / 255 == pytest.approx(0.1, rel=0.02)
    assert ((corrupt(grey, "low_light", 2, 0, "a") / 128) ** 2.2).mean() == pytest.approx(1 / 8, rel=0.02)


@pytest.mark.parametrize(
    ("shifts", "message"),
    [
        ({"a": {}}, "one of corruption, attribute"),
        ({"a": {"corruption": "fog", "attribute": "weather"}}, "one of corruption, attribute"),
        ({"a": {"corruption": "snow"}}, "no corruption snow. Choose from noise"),
        ({"a": {"corruption": "fog", "severities": [0]}}, "shifts.a.severities.0"),
        ({"a": {"attribute": "weather"}}, "add the `values` of weather"),
        ({"a": {"attribute": "weather", "values": "rainy", "severity": 2}}, "severity is for a shift with `corr"),
        ({"a": {"images": "x"}}, "needs both"),
        ({"Test": {"corruption": "fog"}}, "Test is already the name"),
        ({"fog": {"corruption": "fog"}, "FOG": {"corruption": "fog"}}, "FOG is already the name"),
        ({"../a": {"corruption": "fog"}}, "a name holds only"),
    ],
)
def test_a_faulty_shift_is_refused(shifts, message):
    with pytest.raises(UqdetError, match=message):
        validate(shifts, Shifts, "shifts")
