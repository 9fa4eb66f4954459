"""Stage `autoencoder`: score novelty from the cached features. No detector runs."""

from dataclasses import replace

import numpy as np

from uqdet.core.params import Params
from uqdet.core.variants import Ablations
from uqdet.novelty.params import Autoencoder
from uqdet.study.stages.models import PipelineModel, mark_off
from uqdet.study.stages.paths import NOVELTY, split_file
from uqdet.tables.detections import Detections
from uqdet.tables.detections_file import load_detections, save_detections
from uqdet.tables.labels import load_labels

_FEATURES = r"^feature_\d+$"


def run(params: Params) -> None:
    ablations = (PipelineModel(name, is_ablation=True) for name in params.get("studies", Ablations))
    running = [ablation for ablation in ablations if ablation.withholds_classes(params) and ablation.is_on(params)]
    for ablation in running:
        _score(ablation, params.get("autoencoder", Autoencoder))
    if not running:
        mark_off(NOVELTY)


def _score(ablation: PipelineModel, settings: Autoencoder) -> None:
    """Add the novelty scores to an ablation's detections. A score with too few detections to learn from is null."""
    import torch

    from uqdet.novelty.scores import Mahalanobis, fit_autoencoder, reconstruction_error

    train = load_detections(ablation.predictions_file("known_train"))
    scored = {
        split: load_detections(ablation.predictions_file(split)) for split in ("known_val", "known_test", "novel")
    }
    known_val = load_labels(split_file("known_val")).select(scored["known_val"].frames["image"])
    val = scored["known_val"].select(known_val.half("fit").frames["image"])
    networks = {}
    for key, options in settings.models.items():
        learned, held_out = (torch.tensor(_features(_confident(part, options.min_score))) for part in (train, val))
        networks[key] = fit_autoencoder(learned, held_out, settings, options) if len(learned) else None
    # The rival learns from the same detections as the first autoencoder.
    confident = _confident(train, next(iter(settings.models.values())).min_score)
    labels = confident.rows["label"].to_numpy(str)
    rival = Mahalanobis(_features(confident), labels) if len(labels) > len(set(labels)) else None
    for split, detections in scored.items():
        features = _features(detections)
        rows = detections.rows.drop(columns=detections.rows.filter(regex=_FEATURES).columns)
        for key, network in networks.items():
            error = np.nan
            if network is not None and len(rows):
                error = reconstruction_error(network, torch.tensor(features), settings.models[key]).numpy()  # type: ignore[assignment]
            rows[f"reconstruction_error_{key}"] = error
        rows["mahalanobis"] = rival.distance(features) if rival and len(rows) else np.nan
        save_detections(replace(detections, rows=rows), NOVELTY / ablation.name / f"{split}.parquet")


def _confident(detections: Detections, min_score: float) -> Detections:
    return detections[detections.rows["score"] >= min_score]


def _features(detections: Detections) -> np.ndarray:
    return detections.rows.filter(regex=_FEATURES).to_numpy(np.float32)
