"""Two made-up detectors that are equally good by construction, on photos or video, with common and rare classes.

An object has a difficulty that both share. Each detector has its own luck with each track, frame and sequence.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from uqdet.analysis.breakdown import breakdown, judge_classes
from uqdet.core.boxes import CORNERS
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.params import Statistics
from uqdet.tables.detections import Detections
from uqdet.tables.labels import Labels
from uqdet.tables.provenance import Provenance


def rivals(seed, sequences, length=1, classes=20, per_sequence=4, harm=0.0, resamples=1000):
    """A Breakdown. Class k has a share in proportion to 1 / k. `harm` is the share of class c2 that the later loses."""
    rng = np.random.default_rng(seed)
    names, shares = np.array([f"c{k + 1}" for k in range(classes)]), 1 / np.arange(1, classes + 1)
    images = np.array([f"s{number // length:04d}/{number % length:04d}" for number in range(sequences * length)])
    frames = pd.DataFrame({"image": pd.array(images, "str"), "width": 1e6, "height": 100.0})

    def tracks(offset):
        """Each box's frame, track and class, and the table of the boxes. A track has a place to itself."""
        sequence = np.repeat(np.arange(sequences), rng.poisson(per_sequence * rng.gamma(2, 0.5, sequences)))
        label = rng.choice(classes, len(sequence), p=shares / shares.sum())
        label = np.where(rng.random(len(label)) < 0.4, label[np.searchsorted(sequence, sequence)], label)
        start = rng.integers(length, size=len(sequence))
        track = np.repeat(np.arange(len(sequence)), rng.integers(1, length - start + 1))
        frame = sequence[track] * length + start[track] + np.arange(len(track)) - np.searchsorted(track, track)
        boxes = pd.DataFrame(np.outer(100.0 * track + offset, [1, 0, 1, 0]) + np.array([0, 0, 40, 40]), columns=CORNERS)
        return (
            frame,
            track,
            boxes.assign(image=pd.array(images[frame], "str"), label=pd.array(names[label[track]], "str")),
        )

    def noise(group, scale):
        return rng.normal(0, scale, group.max(initial=0) + 1)[group]

    (frame, track, objects), (false_frame, false_track, false) = tracks(0), tracks(50)
    frame, track = np.append(frame, false_frame), np.append(track, false_track + len(track))
    candidates = pd.concat([objects, false], ignore_index=True)
    is_real = np.arange(len(track)) < len(objects)
    shared = np.where(is_real, 1.0, -1.5) + noise(track, 1.2) + noise(frame // length, 0.5)
    stated = frames.assign(part="", sequence=[image.partition("/")[0] for image in images])
    labels = Labels(stated, objects.assign(ignore=False, occluded=False), tuple(names.tolist()), "synthetic")
    statistics = Statistics(resamples=resamples, sequences="none" if length == 1 else "auto")
    splits = []
    for name, lost in (("first", 0.0), ("later", harm)):
        logit = shared + noise(track, 0.8) + noise(frame // length, 0.3) + rng.normal(0, 0.5, len(track))
        is_lost = (candidates["label"] == "c2") & (rng.random(track.max() + 1) < lost)[track]
        rows = candidates.assign(score=expit(logit))[(logit > -1) & ~is_lost]
        found = Detections(rows, frames, Provenance(name=name, title=name, classes=labels.classes))
        splits.append(MatchedDetections("test", found, labels, statistics))
    return breakdown(*splits)


def failures(pair, level=0.95):
    """Whether the gate fails on mAP, and the classes that it fails on."""
    change = (pair.later.map - pair.first.map).measured(level)
    return change.high < 0, list(judge_classes([pair], level).worse)
