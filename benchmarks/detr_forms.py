"""What the corrected scores and the shrunk variance do for DETR with two views, on labelled images."""

import argparse
from pathlib import Path

import uqdet
from uqdet.api.predict.images import named_pictures, pixels_of
from uqdet.core.defaults import BOX_PRIOR
from uqdet.core.variants import Augment
from uqdet.inference.params import Inference
from uqdet.inference.pretrained.predictor import PublishedPredictor, published_model
from uqdet.inference.results import to_detections
from uqdet.models.cache import FrozenCache
from uqdet.models.devices import pick_device
from uqdet.models.pretrained.checkpoint import open_checkpoint

FORMS = {
    "published scores, plain variance": Inference(passes=1),
    "corrected and shrunk": Inference(passes=1, scores="corrected", box_prior=BOX_PRIOR).for_corrected_scores(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("images", type=Path, help="a folder")
    options = parser.parse_args()
    checkpoint = open_checkpoint("hf:facebook/detr-resnet-50")
    model = published_model(checkpoint).place_on(pick_device()).with_spec(augment=Augment(flip=True))
    model.use_cache(FrozenCache(Path(".scratch/frozen"), 2**32))
    pictures = named_pictures(options.images)[0]
    for name, settings in FORMS.items():
        predictor = PublishedPredictor.of(model, settings, checkpoint.sha256)
        frames = (predictor.frame(image, pixels_of(picture)) for image, picture in pictures.items())
        found = to_detections([predictor.run(frame)[1] for frame in frames], predictor.provenance())
        summary = uqdet.evaluate(options.labels, found, analyses=["accuracy", "calibration", "regression"]).summary
        print(f"{name}:", *(f"{key} {summary[key]:.3f}" for key in ("map50", "d_ece", "box_nll", "box_coverage90")))


if __name__ == "__main__":
    main()
