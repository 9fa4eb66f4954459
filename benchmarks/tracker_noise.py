"""Is the calibrated covariance a better measurement noise than a constant one, or one in proportion to size?

Each video is judged in turn, with all three noises and the filter's process noise fitted on the other videos. The
labels say which detections make a track, so that only the noise differs.
"""

import argparse
import logging

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import uqdet
from uqdet.core.boxes import CORNERS, iou, paired_iou, side_lengths

CUT, TRUE = 0.5, [f"true_{corner}" for corner in CORNERS]
ACCELERATIONS, TUNING_FRAMES = 2.0 ** np.arange(-12, -3), 100
MOTION = np.eye(8) + np.eye(8, k=4)


def tracked(labels: uqdet.Labels, found: pd.DataFrame) -> pd.DataFrame:
    """The detections that match an object, with its box, its track, its video and the frame's number."""
    objects, pairs = dict(list(labels.boxes[~labels.boxes["ignore"]].groupby("image"))), []
    for image, rows in found[found["image"].isin(objects)].groupby("image"):
        overlap = iou(rows[CORNERS].to_numpy(), objects[image][CORNERS].to_numpy())
        best = zip(*linear_sum_assignment(overlap, maximize=True), strict=True)
        pairs += [(rows.index[row], objects[image].index[own]) for row, own in best if overlap[row, own] >= 0.5]
    rows, own = map(list, zip(*pairs, strict=True))
    table = found.loc[rows].copy()
    table[[*TRUE, "track"]] = labels.boxes.loc[own, [*CORNERS, "track_id"]].to_numpy()
    table[["video", "time"]] = table["image"].str.rsplit("/", n=1, expand=True)
    return table.assign(time=table["time"].astype(int), track=table.groupby(["video", "track"]).ngroup())


def filtered(table: pd.DataFrame, noise: np.ndarray, acceleration: float) -> np.ndarray:
    """The boxes after a Kalman filter with constant velocity. `acceleration` is a share of the box's size."""
    boxes, track, times = table[CORNERS].to_numpy(), table["track"].to_numpy(), table.groupby("time").indices
    mean, spread, size = np.zeros((count := track.max() + 1, 8)), np.zeros((count, 8, 8)), np.zeros((count, 4))
    first, last = (table.groupby("track")["time"].agg(end).reindex(range(count)).to_numpy() for end in ("min", "max"))
    result = boxes.copy()
    for time in range(min(times), max(times) + 1):
        live, rows = (first < time) & (time <= last), times.get(time, np.empty(0, int))
        push = np.eye(8) * np.tile((acceleration * size[live]) ** 2, 2)[:, None]
        mean[live], spread[live] = mean[live] @ MOTION.T, MOTION @ spread[live] @ MOTION.T + push
        size[track[rows]] = side_lengths(boxes[rows])
        new, rows = rows[~live[track[rows]]], rows[live[track[rows]]]
        mean[track[new], :4], spread[track[new], :4, :4] = boxes[new], noise[new]
        spread[track[new], 4:, 4:] = np.eye(4) * (0.1 * size[track[new], None]) ** 2
        own = track[rows]
        gain = spread[own, :, :4] @ np.linalg.inv(spread[own, :4, :4] + noise[rows])
        mean[own] += (gain @ (boxes[rows] - mean[own, :4])[..., None])[..., 0]
        spread[own] -= gain @ spread[own, :4]
        result[rows] = mean[own, :4]
    return result


def mean_iou(table: pd.DataFrame, boxes: np.ndarray) -> float:
    return float(paired_iou(boxes, table[TRUE].to_numpy()).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", help="MOTChallenge's labels")
    parser.add_argument("results", help="a detector's results on those videos")
    given = parser.parse_args()
    logging.disable()
    labels = uqdet.read_labels(given.labels)
    detections = uqdet.read_predictions(given.results, labels)
    strong = detections[detections.rows["score"] >= CUT]
    table, scores = tracked(labels, strong.rows), []
    error, size = table[CORNERS].to_numpy() - table[TRUE].to_numpy(), side_lengths(table[CORNERS].to_numpy())
    for video in table["video"].unique():
        held, frames = (table["video"] == video).to_numpy(), labels.frames
        calibrator = uqdet.Calibrator().fit(labels, strong, frames=frames["image"][frames["sequence"] != video])
        std = calibrator.apply(strong).rows.filter(like="calibrated_std_").loc[table.index].to_numpy()
        # Each rival is the full covariance with the highest likelihood on the other videos.
        units = {"constant": np.ones_like(size), "by size": size}
        noises = {
            name: np.cov((error / unit)[~held].T) * unit[:, None] * unit[..., None] for name, unit in units.items()
        }
        noises["calibrated"] = np.eye(4) * std[:, None] ** 2  # as `out.covariance("xyxy")`
        tuning, score = ~held & (table["time"] <= TUNING_FRAMES).to_numpy(), {"video": video}
        score["IoU, unfiltered"] = mean_iou(table[held], table[held][CORNERS].to_numpy())
        for name, noise in noises.items():
            tried = [mean_iou(table[tuning], filtered(table[tuning], noise[tuning], each)) for each in ACCELERATIONS]
            boxes = filtered(table[held], noise[held], ACCELERATIONS[np.argmax(tried)])
            distance = (error[held, None] @ np.linalg.solve(noise[held], error[held, :, None])).ravel()
            score[f"IoU, {name}"] = mean_iou(table[held], boxes)
            score[f"NLL, {name}"] = np.mean(distance + np.linalg.slogdet(2 * np.pi * noise[held])[1]) / 2
            score[f"in the 95% gate, {name}"] = np.mean(distance < 9.4877)
        scores.append(score | {"learned": calibrator.fitted.box_model is not None})
    scores = pd.DataFrame(scores).set_index("video").astype(float)
    print(scores.T.sort_index().assign(mean=scores.mean()).round(4).to_string())


if __name__ == "__main__":
    main()
