from tests.models.models import lively_model
from uqdet.inference.params import Inference
from uqdet.inference.results import columns_of
from uqdet.inference.retinanet.predictor import RetinaNetPredictor

DROPOUTS = {
    "subnets": {"dropout": "subnets", "rate": 0.2},
    "subnet channels": {"dropout": "subnets", "rate": 0.2, "whole_channels": True},
    "backbone": {"dropout": "backbone", "rate": 0.2},
    "backbone channels": {"dropout": "backbone", "rate": 0.2, "whole_channels": True},
    "subnet noise": {"dropout": "subnets", "rate": 0.4, "noise": "gaussian"},  # a tenth of its factors are negative
}


def predictor(dropout="subnets", head="laplace", **settings):
    return RetinaNetPredictor(
        lively_model(**DROPOUTS.get(dropout, {}), head=head), Inference(**{"passes": 5} | settings)
    )


def detect(predictor, pixels, pass_counts=()):
    with predictor.encode(predictor.frame("frame", pixels)) as image:
        return predictor.detect(image, pass_counts)


def origins(fused):
    """Each detection's anchor and class."""
    return list(zip(fused.candidates.origin.tolist(), fused.label.tolist(), strict=True))


def columns(fused):
    return columns_of(fused, ("car", "person"))
