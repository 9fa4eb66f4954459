from tests.models.models import CPU, lively_model
from uqdet.inference.params import Inference
from uqdet.inference.predictor import Predictor

DROPOUTS = {
    "subnets": {"dropout": "subnets", "rate": 0.2},
    "subnet channels": {"dropout": "subnets", "rate": 0.2, "whole_channels": True},
    "backbone": {"dropout": "backbone", "rate": 0.2},
    "backbone channels": {"dropout": "backbone", "rate": 0.2, "whole_channels": True},
}


def predictor(dropout="subnets", head="laplace", **settings):
    return Predictor(lively_model(**DROPOUTS.get(dropout, {}), head=head), Inference(**{"passes": 5} | settings), CPU)


def detect(predictor, pixels, pass_counts=()):
    with predictor.encode(predictor.frame("frame", pixels)) as image:
        return predictor.detect(image, pass_counts)
