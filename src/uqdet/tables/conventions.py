"""The ways in which results are written. `uqdet --help` imports this, so it imports neither NumPy nor pydantic."""

from typing import Literal

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]
Listing = Literal["every", "videos", "stated", "none"]
"""Which frames without detections the results list: every one, those that their tool stated, or none.

`videos` is for a file per video, which lists the videos that were seen, but not the frames after a video's last
detection.
"""
ClassNumbers = Literal["coco", "yolo", "array", "text"]
"""Numbers in `label` are COCO's category_id, or YOLO's class numbers. In an `array` they are ids unless the labels
have a class named by each of them, and in `text` unless the labels have a class named by any."""
ANY_CLASS = ""
"""The label of an ignore region that applies to every class."""
DataKind = Literal["synthetic", "sample", "full", "custom"]
"""Generated scenes, a part of BDD100K, all of BDD100K, or another data set."""
HIGHEST_FUSED = 2
"""Weighted boxes fusion adds up scores, which can pass 1. Percent and logits go far higher."""
