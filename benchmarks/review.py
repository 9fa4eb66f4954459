"""How well does the queue of `uqdet review` find planted label errors, beside cleanlab's ObjectLab?

    python benchmarks/review.py LABELS RESULTS

Each trial spoils one random label in a fifth of the frames, whether or not the detector found that object. The labels'
own errors count as false finds, for both tools. ObjectLab runs at its defaults if `cleanlab` can be imported.
"""

import argparse
import importlib.util
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import uqdet
from uqdet.core.boxes import CORNERS, iou, side_lengths

KINDS = {"missing": "missing_label", "swapped": "wrong_class", "shifted": "loose_box"}
SPOILED = 0.2
SHIFT = (0.1, 0.3)
"""A shifted label moves by this share of its width, and of its height."""


def plant(labels: uqdet.Labels, error: str, rng: np.random.Generator) -> tuple[uqdet.Labels, pd.DataFrame]:
    """The spoiled labels, and the chosen ones as they were, with their box as it is now in `now_<corner>`."""
    boxes = labels.boxes.copy()
    one_each = boxes[~boxes["ignore"]].sample(frac=1, random_state=rng).drop_duplicates("image")
    chosen = one_each.sample(round(SPOILED * len(labels.frames)), random_state=rng)
    if error == "swapped":
        boxes.loc[chosen.index, "label"] = [
            rng.choice([other for other in labels.classes if other != name]) for name in chosen["label"]
        ]
    elif error == "shifted":
        shares = rng.uniform(*SHIFT, (len(chosen), 2)) * rng.choice([-1, 1], (len(chosen), 2))
        boxes.loc[chosen.index, CORNERS] += np.tile(shares, 2) * side_lengths(chosen[CORNERS].to_numpy())
    chosen = chosen.join(boxes[CORNERS].add_prefix("now_"))
    kept = boxes.drop(index=chosen.index) if error == "missing" else boxes
    return replace(labels, boxes=kept.reset_index(drop=True)), chosen


def by_frame(findings: pd.DataFrame, frames: pd.Series, planted: pd.DataFrame) -> float:
    """A frame ranks by its most probable finding."""
    suspicion = findings.groupby("image")["probability"].max().reindex(frames, fill_value=0)
    return average_precision_score(frames.isin(planted["image"]), suspicion)


def by_box(findings: pd.DataFrame, planted: pd.DataFrame) -> float:
    """A finding is right if it is the first to meet a planted label, old or new, at IoU 0.5. Unmet labels count 0."""
    places = planted.set_index("image")[[*CORNERS, *(f"now_{corner}" for corner in CORNERS)]]
    left = {image: row.reshape(2, 4) for image, row in zip(places.index, places.to_numpy(), strict=True)}
    ranked = findings.sort_values("probability", ascending=False, kind="stable")
    hits = []
    for image, box in zip(ranked["image"], ranked[CORNERS].to_numpy(float), strict=True):
        hits.append(image in left and iou(box[None], left[image]).max() >= 0.5)
        if hits[-1]:
            del left[image]
    return float((np.cumsum(hits) / np.arange(1, len(hits) + 1))[hits].sum() / len(planted))


def objectlab(labels: uqdet.Labels, found: uqdet.Detections, error: str, planted: pd.DataFrame) -> list[float]:
    from cleanlab.object_detection import rank

    frames, objects = labels.frames["image"], labels.boxes[~labels.boxes["ignore"]]
    truth, predicted, boxes = [], [], []
    for image in frames:
        own, rows = objects[objects["image"] == image], found.rows[found.rows["image"] == image]
        numbers = np.array([labels.classes.index(name) for name in own["label"]], int)
        truth.append({"bboxes": own[CORNERS].to_numpy(float), "labels": numbers})
        values, names = rows[[*CORNERS, "score"]].to_numpy(float), rows["label"].to_numpy(object)
        predicted.append(np.empty(len(labels.classes), object))
        for number, name in enumerate(labels.classes):
            predicted[-1][number] = values[names == name]
        boxes.append(np.vstack(list(predicted[-1]))[:, :4] if error == "missing" else truth[-1]["bboxes"])
    overall = rank.get_label_quality_scores(truth, predicted, verbose=False)
    of_kind = {
        "missing": rank.compute_overlooked_box_scores,
        "swapped": rank.compute_swap_box_scores,
        "shifted": rank.compute_badloc_box_scores,
    }[error](labels=truth, predictions=predicted)
    findings = pd.DataFrame(np.vstack(boxes), columns=CORNERS).assign(
        image=np.repeat(frames.to_numpy(), [len(each) for each in boxes]), probability=-np.concatenate(of_kind)
    )
    spoiled = frames.isin(planted["image"])
    return [
        average_precision_score(spoiled, -overall),
        average_precision_score(spoiled, -rank.pool_box_scores_per_image(of_kind)),
        by_box(findings.dropna(), planted),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels")
    parser.add_argument("results")
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    labels = uqdet.read_labels(arguments.labels)
    found = uqdet.read_predictions(arguments.results, labels)
    has_peer = importlib.util.find_spec("cleanlab") is not None
    if not has_peer:
        print("cleanlab is not installed, so ObjectLab is left out.")
    rows = []
    for error, kind in KINDS.items():
        for trial in range(arguments.trials):
            spoiled, planted = plant(labels, error, np.random.default_rng(arguments.seed + trial))
            queue, frames = uqdet.review(spoiled, found), labels.frames["image"]
            own = queue[queue["kind"] == kind]
            rows.append(
                [error, "uqdet", by_frame(queue, frames, planted), by_frame(own, frames, planted), by_box(own, planted)]
            )
            if has_peer:
                rows.append([error, "ObjectLab", *objectlab(spoiled, found, error, planted)])
    table = pd.DataFrame(rows, columns=["error", "tool", "frames, any kind", "frames, this kind", "boxes, this kind"])
    print(f"Average precision over {arguments.trials} trials. Chance, for frames, is {SPOILED}.")
    print(table.groupby(["error", "tool"], sort=False).agg(["mean", "sem"]).round(3).to_string())


if __name__ == "__main__":
    main()
