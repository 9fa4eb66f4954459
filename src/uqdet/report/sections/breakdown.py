"""Where it got worse: a later detector against the first, by class, slice, kind of error and object."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from PIL import Image

from uqdet.analysis.breakdown import Breakdown, DetectorFigures
from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.metrics.matching import UNMATCHED
from uqdet.report.blocks import NothingToShow, Pictures, Row, Table
from uqdet.report.draw import draw_close_up
from uqdet.report.page import Item
from uqdet.report.wording import listed, plain
from uqdet.stats.estimate import Estimate, Measured, NoInterval

Reader = Callable[[str], np.ndarray]
_NAMED = 3
_KINDS = {
    "wrong_class": "on an object of another class",
    "loose_box": "near an object of its class, but overlapping too little",
    "wrong_class_and_box": "loosely on an object of another class",
    "duplicate": "on an object that was found already",
    "background": "on no object",
    "missed": "an object with no match, and no detection of the first two kinds",
    "all_false_detections": "the first five kinds together",
    "all_unfound_objects": "every object with no match",
}


def breakdown_finding(pair: Breakdown, first: str, later: str) -> tuple[str, str]:
    """A verdict for the first screen, and the sentences that back it."""
    statistics, change = pair.first.split.statistics, _measured(pair, pair.differences["map", ""])
    classes = pair.classes
    named = list(classes.worse)[:_NAMED]
    more = [f"{len(classes.worse) - _NAMED:,} more"] if len(classes.worse) > _NAMED else []
    on_classes = f"on the {'class' if len(named) == 1 else 'classes'} {listed([*named, *more])}" if named else ""
    if not (named or change.has_interval):
        verdict = f"cannot be told from {first}, as the difference has no interval"
    elif change.high < 0:
        verdict = f"is worse than {first} in mAP" + (f", and {on_classes}" if named else "")
    elif named:
        verdict = f"is worse than {first} {on_classes}" + (", though better in mAP" if change.low > 0 else "")
    elif change.low > 0:
        verdict = f"is better than {first} in mAP, and no class is shown to be worse"
    else:
        verdict = f"is not shown to be better or worse than {first}"
    lost, gained = (pair.differences[f"objects_{way}", ""].value for way in ("lost", "gained"))
    words = [
        *(f"For {name}, {classes.worse[name]}" for name in named),
        f"The difference in mAP is {change}.",
        f"Objects lost: {lost:,.0f}, and gained: {gained:,.0f}.",
        classes.scope if statistics.resamples and classes.too_rare else "",
    ]
    return f"{later} {verdict}.", " ".join(filter(None, words))


def breakdown_items(pairs: Mapping[str, Breakdown], read: Reader | None = None, pictures: int = 4) -> list[Item]:
    """A section of a page, from each pair by its title. `read` gives the pixels of an image, by its name."""

    def change_by_class(_: object) -> Table:
        caption = (
            "The largest fall comes first. Each interval is the class's own, so among many a few exclude 0 by luck. "
            "The verdict allows for the number of classes, as --fail-if-worse does."
        )
        header = ["class", "objects", "first's AP", "later's AP", "difference", "lost", "gained", "verdict"]
        return _table(pairs, header, _class_rows, caption)

    def change_by_slice(_: object) -> Table:
        caption = "A match belongs to its object's slice. Among many intervals, a few exclude 0 by luck."
        return _table(pairs, ["slice", "first's mAP", "later's mAP", "difference"], _slice_rows, caption)

    def change_by_error(_: object) -> Table:
        caption = (
            "The cost of a kind is the mAP that mending only those errors would gain, as in TIDE (Bolya et al., 2020). "
            "A difference above 0 is for the worse. The costs do not add up to the mAP that is lost."
        )
        header = [
            "kind of error",
            "meaning",
            "first's cost",
            "later's cost",
            "difference",
            "first's count",
            "later's count",
        ]
        return _table(pairs, header, _error_rows, caption)

    def objects_lost(_: object) -> Pictures:
        return _crops(pairs, "lost", read, pictures)

    def objects_gained(_: object) -> Pictures:
        return _crops(pairs, "gained", read, pictures)

    is_long = sum(len(pair.first.aps) for pair in pairs.values()) > 12
    return [
        Item(change_by_error, "By kind of error", folded=len(pairs) > 2),
        Item(change_by_class, "By class", folded=is_long),
        Item(change_by_slice, "By size and slice", folded=len(pairs) > 2),
        Item(objects_lost, "Objects that only the first finds", folded=len(pairs) > 2),
        Item(objects_gained, "Objects that only the later finds", folded=True),
    ]


def _table(
    pairs: Mapping[str, Breakdown], header: list[str], rows_of: Callable[[Breakdown], Iterator[Row]], caption: str
) -> Table:
    rows: list[Row] = [[title, *row] for title, pair in pairs.items() for row in rows_of(pair)]
    if not rows:
        raise NothingToShow("no two detectors were scored on the same labelled frames")
    if len(pairs) == 1:
        return Table(header, [row[1:] for row in rows], f"{rows[0][0]}. {caption}")
    return Table(["comparison", *header], rows, caption)


def _measured(pair: Breakdown, estimate: Estimate) -> Measured:
    found = estimate.measured(pair.first.split.statistics.level)
    return (
        Measured(found.value, found.value, found.value, estimate.note)
        if found.no_interval is NoInterval.CONSTANT
        else found
    )


def _cells(pair: Breakdown, metric: str, group: str) -> list[Measured]:
    own = [Measured(parts[metric, group].value) for parts in (pair.before, pair.after)]
    return [*own, _measured(pair, pair.differences[metric, group])]


def _class_rows(pair: Breakdown) -> Iterator[Row]:
    split, classes = pair.first.split, pair.classes
    verdicts = dict.fromkeys(classes.too_rare, "not judged") | dict.fromkeys(classes.worse, "worse")
    objects = dict(zip(split.classes, map(len, split.objects_by_class), strict=True))
    for name in sorted(
        pair.first.aps, key=lambda name: (name not in classes.worse, pair.differences["ap", name].value)
    ):
        counts = [Measured(pair.differences[f"objects_{change}", name].value) for change in ("lost", "gained")]
        yield [name, Measured(objects[name]), *_cells(pair, "ap", name), *counts, verdicts.get(name, "")]


def _slice_rows(pair: Breakdown) -> Iterator[Row]:
    return ([group or "all", *_cells(pair, metric, group)] for metric, group in pair.before if metric == "map")


def _error_rows(pair: Breakdown) -> Iterator[Row]:
    for kind in (group for metric, group in pair.before if metric == "map_lost"):
        counts = [Measured(parts["errors", kind].value) for parts in (pair.before, pair.after)]
        yield [plain(kind), _KINDS[kind], *_cells(pair, "map_lost", kind), *counts]


def _crops(pairs: Mapping[str, Breakdown], change: str, read: Reader | None, count: int) -> Pictures:
    if read is None or not count:
        raise NothingToShow("there are no images to draw on" if count else "report.pictures is 0")
    pictures = []
    for title, pair in pairs.items():
        objects = pair.objects[pair.objects["change"] == change]
        # A class that got worse matters most, and one frame of a sequence shows what its neighbours would.
        objects = objects.assign(
            is_other=~objects["label"].isin(list(pair.classes.worse)),
            repeat=objects.groupby(pair.first.split.unit[pair.first.split.object_frame[objects.index]]).cumcount(),
        )
        for row in objects.sort_values(["is_other", "repeat"], kind="stable").index[:count]:
            image, label, error = objects.loc[[row], ["image", "label", "error"]].iloc[0]
            try:
                pixels = read(image)
            except (UqdetError, OSError):
                raise NothingToShow("the images were not at hand when this report was made") from None
            above, below = (_crop(pixels, side, row) for side in (pair.first, pair.later))
            both = Image.new("RGB", (above.width, above.height + below.height))
            both.paste(above)
            both.paste(below, (0, above.height))
            words = f"{label} in {image}, {'now' if change == 'lost' else 'before'}: {plain(error)}"
            pictures.append((both, f"{title}: {words}" if len(pairs) > 1 else words))
    if not pictures:
        raise NothingToShow(f"no object was {change}")
    caption = (
        "The first detector is above and the later below, each with its match or its nearest miss. Objects of a class "
        "that got worse come first, then those found with the highest scores. A match counts at any score."
    )
    return Pictures(pictures, caption)


def _crop(pixels: np.ndarray, side: DetectorFigures, row: int) -> Image.Image:
    split, nearest = side.split, max(side.errors.found_by[row], side.errors.almost_found_by[row])
    rows = split.detections.rows.iloc[[] if nearest == UNMATCHED else [nearest]][["label", "score", *CORNERS]]
    return draw_close_up(
        pixels, split.object_boxes[row], replace(split.detections, rows=rows), split.objects.iloc[[row]]
    )
