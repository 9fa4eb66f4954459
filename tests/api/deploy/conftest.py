import pytest

import uqdet
from tests.api.deploy.scenes import scenes


@pytest.fixture(scope="session")
def calibration():
    return uqdet.calibrate(*scenes(150), precision=0.8)
