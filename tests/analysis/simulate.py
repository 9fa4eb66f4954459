"""A made-up detector on made-up frames, whose calibration and box errors are known by construction.

Each candidate detection draws a chance, and is right with that chance: a right one lies on an object with Laplace
errors of a known scale, and a wrong one lies where there is no object. Every box has a cell of a grid to itself.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from uqdet.analysis.matching.run import build_run
from uqdet.analysis.params import Statistics
from uqdet.core.boxes import CORNERS, side_lengths
from uqdet.core.files import write_bytes, write_json
from uqdet.core.seeds import stable_seed
from uqdet.metrics.matched import MatchedDetections
from uqdet.tables.detections import Detections, variance_columns
from uqdet.tables.detections_file import save_detections
from uqdet.tables.labels import Labels, save_labels
from uqdet.tables.provenance import Provenance

CLASSES = ("car", "person", "bus", "truck")
QUICK = Statistics(resamples=200)
CELL, COLUMNS = 200, 16


def simulate(
    frames=60,
    per_frame=20,
    *,
    split="test",
    seed=0,
    classes=CLASSES,
    difficulty=0.0,
    overconfidence=0.0,
    score_noise=0.0,
    variance_hint=0.0,
    std_factor=1.0,
    epistemic_share=0.1,
    name="nodrop",
    dropout="none",
    head="smooth_l1",
    **provenance,
):
    """(Labels, Detections). The labels depend on the arguments up to `difficulty` alone, so variants can share them.

    difficulty       lowers every chance, in logits
    overconfidence   raises every score above its chance, in logits; at 0 the scores are perfectly calibrated
    score_noise      the standard deviation of further noise on the scores' logits
    variance_hint    how much larger the log variance of a wrong detection is, at the same score
    std_factor       the predicted box deviation over the true one
    """
    rng = np.random.default_rng(stable_seed(split, seed))
    own = np.random.default_rng(stable_seed(split, seed, name))
    images = np.array([f"{split}-{number:06d}" for number in range(frames)], dtype=object)
    counts = rng.binomial(2 * per_frame, 0.5, frames)
    frame = np.repeat(np.arange(frames), counts)
    n = len(frame)
    slot = np.arange(n) - np.repeat(counts.cumsum() - counts, counts)
    origin = CELL * np.column_stack([slot % COLUMNS, slot // COLUMNS]) + 20.0
    truth = np.hstack([origin, origin + np.exp(rng.uniform(3, 5, (n, 1)) + rng.uniform(-0.2, 0, (n, 2)))])
    label = rng.choice(len(classes), n, p=(shares := 0.5 ** np.arange(len(classes))) / shares.sum())
    chance = 0.06 + 0.93 * expit(rng.normal(-1 - difficulty, 1.8, n) + rng.normal(0, 0.7, frames)[frame])
    right = rng.random(n) < chance
    missed = ~right & (rng.random(n) < 0.08)
    occluded = rng.random(n) < 0.4
    noise = (
        np.sqrt(side_lengths(truth)[:, :2].prod(axis=1)) * np.where(occluded, 0.02, 0.008) * rng.uniform(0.7, 1.3, n)
    )
    names = np.array(classes, dtype=object)

    frame_table = pd.DataFrame({"image": pd.array(images, "str"), "width": 1280.0, "height": 720.0})
    boxes = pd.DataFrame(truth, columns=CORNERS).assign(
        image=pd.array(images[frame], "str"),
        label=pd.array(names[label], "str"),
        ignore=False,
        occluded=pd.array(occluded, "boolean"),
        noise=noise,
    )
    attributes = {"part": "val", "weather": rng.choice(["clear", "rainy"], frames)}
    if "val" in split:
        attributes["half"] = np.resize(["fit", "cal"], frames)
    labels = Labels(
        frame_table.assign(**attributes), boxes[right | missed].reset_index(drop=True), classes, "synthetic"
    )

    predicted = truth + own.laplace(0, noise[:, None], (n, 4))
    predicted[missed] -= 1e4
    score = expit(logit(chance) + overconfidence + score_noise * own.normal(size=n))
    columns = {
        "image": boxes["image"],
        "label": boxes["label"],
        **dict(zip(CORNERS, predicted.T, strict=True)),
        "score": score,
    }
    for number, each in enumerate(classes):
        columns[f"score_mean_{each}"] = np.where(label == number, score, 0.01).astype("float32")
    total = (2 * (std_factor * noise) ** 2).astype("float32")
    if dropout != "none":
        variance = 0.05 * (score * (1 - score)) ** 2 * np.exp(0.4 * own.normal(size=n) + variance_hint * ~right)
        entropy = -score * np.log(score) - (1 - score) * np.log1p(-score)
        columns |= {"score_var": variance, "expected_entropy": entropy - variance / (2 * score * (1 - score))}
        for number, each in enumerate(classes):
            columns[f"score_var_{each}"] = np.where(label == number, variance, 1e-6).astype("float32")
        columns |= dict.fromkeys(variance_columns("epistemic"), epistemic_share * total)
    if head != "smooth_l1":
        columns |= dict.fromkeys(
            variance_columns("aleatoric"), total * (1 if dropout == "none" else 1 - epistemic_share)
        )
    defaults = {
        "title": name,
        "rate": 0.0 if dropout == "none" else 0.2,
        "passes": 1 if dropout == "none" else 30,
        "method": "plain" if dropout == "none" else "dense",
        "box_family": head if head != "smooth_l1" else None if dropout == "none" else "gaussian",
        "model_hash": f"hash-of-{name}",
    }
    made_by = Provenance(
        name=name, classes=classes, dropout=dropout, head=head, data_kind="synthetic", **defaults | provenance
    )
    brightness = rng.uniform(0.3, 0.6, frames) / (1 + 2 * difficulty)
    return labels, Detections(pd.DataFrame(columns), frame_table.assign(brightness=brightness), made_by)


def simulated_split(split="test", statistics=QUICK, **options):
    labels, detections = simulate(split=split, **options)
    return MatchedDetections(split, detections, labels, statistics)


def simulated_run(statistics=QUICK, shift=1.0, **options):
    """A Run with val, test and, unless `shift` is None, a shifted split that is harder by that much."""
    shifted = None if shift is None else simulated_split("shifted", statistics, difficulty=shift, **options)
    return build_run(
        simulated_split("test", statistics, **options), shifted, simulated_split("val", statistics, **options)
    )


def simulate_novelty(frames=60, per_frame=20, *, split="novel", error_hint=0.0, **options):
    """A detector that calls buses and trucks cars, with the same scores. `error_hint` raises their log error."""
    labels, detections = simulate(frames, per_frame, split=split, **{"head": "laplace", "name": "novelty"} | options)
    rows, known = detections.rows, ("car", "person")
    novel = ~rows["label"].isin(known)
    rng = np.random.default_rng(stable_seed(split, options.get("seed", 0), "errors"))
    rows = rows.drop(columns=["score_mean_bus", "score_mean_truck"]).assign(
        label=rows["label"].where(~novel, "car"),
        score_mean_car=rows["score_mean_car"].where(~novel, rows["score"].astype("float32")),
        reconstruction_error_mse=np.exp(rng.normal(size=len(rows)) + error_hint * novel),
        reconstruction_error_mae=np.exp(rng.normal(size=len(rows))),
        mahalanobis=np.exp(rng.normal(size=len(rows)) + 2 * error_hint * novel),
    )
    detections = Detections(rows, detections.frames, detections.provenance.model_copy(update={"classes": known}))
    if split == "novel":
        return labels, detections
    return replace(labels, boxes=labels.boxes[labels.boxes["label"].isin(known)]), detections[~novel]


def write_study(root, variants, studies=None, passes=(), **options):
    """The data/ folder that the analysis stages read, for these sections of params.yaml."""
    data = root / "data"
    for folder in ("studies", "novelty"):
        (data / folder).mkdir(parents=True, exist_ok=True)
    history = {"data": "synthetic", "steps": 2, "best_step": 2, "uncovered_share": 0, "title": "base"}
    history["losses"] = {"val": {1: 0.5, 2: 0.499}}
    write_json(data / "base/model.history.json", history)
    for folder in ("base", *(f"studies/{name}/base" for name in studies or {})):
        write_bytes(data / folder / "model.safetensors", b"the shared base")
    for name, entry in (variants | (studies or {})).items():
        model = f"studies/{name}/model/model" if "switch" in entry else f"models/{name}"
        write_json(data / f"{model}.history.json", history | {"title": name.upper()})
        made = options | {key: entry[key] for key in ("dropout", "head", "whole_channels", "group") if key in entry}
        made |= {"name": name, "title": name.upper(), "score_noise": 0.3}
        if entry.get("switch") == "novelty.enabled":
            for split in ("known_val", "known_test", "novel"):
                labels, detections = simulate_novelty(split=split, error_hint=1.0, **made)
                save_labels(labels, data / "splits" / f"{split}.parquet")
                save_detections(detections, data / "novelty" / name / f"{split}.parquet")
            continue
        folder = data / "studies" / name / "predictions" if "switch" in entry else data / "predictions" / name
        made["epistemic_share"] = 0.1 / entry.get("fraction", 1)
        for split in ("val", "test", "shifted"):
            labels, detections = simulate(split=split, difficulty=float(split == "shifted"), **made)
            save_labels(labels, data / "splits" / f"{split}.parquet")
            save_detections(detections, folder / f"{split}.parquet")
        if passes and "switch" not in entry and entry.get("dropout", "none") != "none":
            for count in (0, *passes):
                _, detections = simulate(**made | {"score_noise": 0.3 + 1 / max(count, 1), "passes": max(count, 1)})
                save_detections(detections, folder / "passes" / f"{count}.parquet")
