"""Images beside their truth, their prediction and both kinds of uncertainty."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw

from uqdet.pixels.studies import VOID
from uqdet.report.fonts import Lettering

_PANEL_WIDTH, _GAP, _LINE = 320, 4, 24
_TILE = 126
# The dark shade of each hue comes first, so that the first ten classes differ most.
_ORDERS = {"tab20": [*range(0, 20, 2), *range(1, 20, 2)], "tab20b": list(range(20))}
_CLASS_COLOURS = np.concatenate([colormaps[name](order, bytes=True)[:, :3] for name, order in _ORDERS.items()])


class Shown(NamedTuple):
    image: np.ndarray
    truth: np.ndarray | None
    maps: Mapping[str, np.ndarray]


def draw_maps(rows: Sequence[Shown], classes: Sequence[str], is_narrow: bool = False) -> Image.Image:
    """One row for each image, all on the same scales. Without classes the maps are of depth. Void is black.

    A narrow sheet, for a phone, breaks each row into lines of two panels.
    """
    columns: dict[str, list[np.ndarray | None]] = {"input": [row.image for row in rows]}
    truths, predictions = [row.truth for row in rows], [row.maps["prediction"] for row in rows]
    drawn = [*predictions, *(truth for truth in truths if truth is not None)]
    scale = "" if classes else f", 0 to {_top(drawn):.2g} m"
    paint = partial(_painted, farthest=None if classes else _top(drawn))
    if len(drawn) > len(rows):
        columns[f"truth{scale}"] = [None if truth is None else paint(truth) for truth in truths]
    columns[f"prediction{scale}"] = list(map(paint, predictions))
    for kind in (kind for kind in ("aleatoric", "epistemic") if kind in rows[0].maps):
        is_entropy = bool(classes) and kind == "aleatoric"
        spreads = [row.maps[kind] if is_entropy else np.sqrt(row.maps[kind]) for row in rows]
        top, unit = _top(spreads), " nats" if is_entropy else "" if classes else " m"
        title = f"{kind} {'entropy' if is_entropy else 'SD'}, 0 to {top:.2g}{unit}"
        columns[title] = [_coloured(each / top, "inferno") for each in spreads]
    present = np.unique(np.concatenate(drawn, axis=None)) if classes else np.empty(0, int)
    key = {classes[index]: tuple(_class_colours(index)) for index in present[present != VOID]}
    return _sheet(columns, key, is_narrow)


def draw_tiles(images: Sequence[np.ndarray], captions: Sequence[str], across: int = 8) -> Image.Image:
    """Small images, enlarged, each above its caption."""
    font, width = Lettering(13), _TILE + 10 * _GAP
    height, across = _TILE + 18 * (1 + max(text.count("\n") for text in captions)) + 3 * _GAP, min(across, len(images))
    sheet = Image.new("RGB", (across * width, math.ceil(len(images) / across) * height), "white")
    for index, (image, caption) in enumerate(zip(images, captions, strict=True)):
        left, top = index % across * width, index // across * height
        sheet.paste(_picture(image).resize((_TILE, _TILE), Image.Resampling.NEAREST), (left, top))
        font.write(ImageDraw.Draw(sheet), (left, top + _TILE + 2), caption, "black")
    return sheet


def _top(maps: Sequence[np.ndarray]) -> float:
    """The end of a colour scale, which a few extreme pixels should not set."""
    return float(np.quantile(np.concatenate(maps, axis=None), 0.995)) or 1.0


def _class_colours(indices: np.ndarray) -> np.ndarray:
    return _CLASS_COLOURS[indices % len(_CLASS_COLOURS)]


def _painted(values: np.ndarray, farthest: float | None) -> np.ndarray:
    colours = _class_colours(values) if farthest is None else _coloured(values / farthest, "viridis_r")
    return colours * (values != VOID)[..., None]


def _coloured(shares: np.ndarray, colormap: str) -> np.ndarray:
    return colormaps[colormap](shares.clip(0, 1), bytes=True)[..., :3]


def _picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(np.array(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


def _sheet(
    columns: Mapping[str, Sequence[np.ndarray | None]], key: Mapping[str, tuple[int, ...]], is_narrow: bool
) -> Image.Image:
    font, first = Lettering(17 if is_narrow else 15), columns["input"][0]
    assert first is not None
    size = _PANEL_WIDTH, max(round(_PANEL_WIDTH * first.shape[0] / first.shape[1]), 1)
    across = 2 if is_narrow else len(columns)
    lines, step = math.ceil(len(columns) / across), size[1] + _GAP + (_LINE if is_narrow else 0)
    width = across * (size[0] + _GAP) - _GAP
    bottom = len(columns["input"]) * lines * step + (0 if is_narrow else _LINE)
    places: list[tuple[float, float]] = []
    start, top = 0.0, bottom
    for name in key:
        if places and start + _LINE + font.extent(name)[0] > width:
            start, top = 0, top + _LINE
        places.append((start, top))
        start += font.extent(name)[0] + 1.6 * _LINE
    sheet = Image.new("RGB", (width, top + _LINE * bool(key)), "white")
    pen = ImageDraw.Draw(sheet)
    for column, (title, panels) in enumerate(columns.items()):
        for row, panel in enumerate(panels):
            left, top = column % across * (size[0] + _GAP), (row * lines + column // across) * step
            if (panel is not None) if is_narrow else row == 0:
                font.write(pen, (left, top + 1), title, "black")
            if panel is not None:
                method = Image.Resampling.BICUBIC if title == "input" else Image.Resampling.NEAREST
                sheet.paste(_picture(panel).resize(size, method), (left, top + _LINE))
    for (x, y), (name, colour) in zip(places, key.items(), strict=True):
        pen.rectangle((x, y + 3, x + 15, y + 18), colour)
        font.write(pen, (x + 21, y), name, "black")
    return sheet
