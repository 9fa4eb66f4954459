"""Frames with their boxes."""

from dataclasses import replace

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.report.blocks import NothingToShow, Pictures
from uqdet.report.draw import draw_close_up, draw_detections
from uqdet.report.results import Results
from uqdet.report.survey import Shot, Survey
from uqdet.tables.detections import Detections
from uqdet.tables.provenance import Provenance

_BARS = "A bar reaches one standard deviation each way from its side."


def example_frames(results: Results) -> Pictures:
    drawn = results.surveys[results.baseline].shots.get("random", [])
    shots = [replace(shot, detections=_nothing(shot.detections)) for shot in drawn]
    return _pictures(results, shots, "Random frames with their labels.")


def boxes(results: Results) -> Pictures:
    title, shots = _shots(results, _learned(results), "random")
    caption = f"The example frames by {title}, from score {results.settings.min_score:g}. {_BARS}"
    return _pictures(results, shots, caption)


def close_ups(results: Results) -> Pictures:
    title, shots = _shots(results, _learned(results), "box_stds")
    caption = f"Matched boxes of {title}, at even steps of the order by relative SD. {_BARS}"
    return _pictures(results, shots, caption, "no matched box has a SD")


def both_kinds(results: Results) -> Pictures:
    title, shots = _shots(results, model := _richest(results), "box_stds")
    caption = f"{title}: the learned, aleatoric part beside the epistemic part from dropout. {_BARS}"
    reason = "no variant has both dropout and a learned SD"
    return _pictures(results, shots if all(_kinds(model.provenance)) else [], caption, reason)


def uncertain_frames(results: Results) -> Pictures:
    title, shots = _shots(results, _richest(results), "uncertain")
    caption = f"By {title}, summed over all of a frame's detections, so busy frames rank high."
    return _pictures(results, shots, caption, "there are no detections")


def confident_mistakes(results: Results) -> Pictures:
    title, shots = _shots(results, _richest(results), "mistakes")
    caption = (
        f"The highest scores of {title} that match no object: clutter, a wrong class, a loose box, a duplicate, or an "
        "object that the labels lack."
    )
    return _pictures(results, shots, caption, "no detection is wrong")


def _nothing(detections: Detections) -> Detections:
    return replace(detections, rows=detections.rows[["label", "score", *CORNERS]].head(0))


def _shots(results: Results, model: Survey, kind: str) -> tuple[str, list[Shot]]:
    return results.title(model.provenance.name), model.shots.get(kind, [])


def _kinds(model: Provenance) -> tuple[bool, bool]:
    """Whether it has epistemic and aleatoric box variance."""
    return bool(model.sampled_by) and (model.passes > 1 or model.method == "moments"), model.learns_box_std


def _richest(results: Results) -> Survey:
    """Of the variants that have test frames, the first with the most kinds of box variance."""
    return max(results.models, key=lambda model: (not model.provenance.coverage.skipped, _kinds(model.provenance)))


def _learned(results: Results) -> Survey:
    """The variant whose boxes are shown: as in the thesis, one with a learned SD alone, if there is one."""
    alone = [model for model in results.models if model.shots and _kinds(model.provenance) == (False, True)]
    return alone[0] if alone else _richest(results)


def _pictures(results: Results, shots: list[Shot], caption: str, reason: str = "there are no frames") -> Pictures:
    if not results.settings.pictures:
        raise NothingToShow("report.pictures is 0")
    if results.read_frame is None or not any(model.shots for model in results.models):
        raise NothingToShow("there are no images to draw on")
    if not shots:
        raise NothingToShow(reason)
    pictures = []
    for shot in shots:
        shift = results.named_shifts.get(shot.split)
        try:
            pixels = (shift.read_frame if shift else results.read_frame)(shot.source, shot.file)
        except (UqdetError, OSError):
            raise NothingToShow("the images were not at hand when this report was made") from None
        least = results.settings.min_score
        if shot.close_up:
            picture = draw_close_up(pixels, shot.detections.boxes[0], shot.detections, shot.truth)
        else:
            picture = draw_detections(pixels, shot.detections, shot.truth, least)
        name = shot.detections.frames["image"].iloc[0]
        pictures.append((picture, ", ".join(filter(None, [results.splits[shot.split], name, shot.remark]))))
    return Pictures(pictures, caption)
