"""Pictures of predictions, one file for each image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tqdm import tqdm

from uqdet.api.predict.inputs import Picture, pixels_of
from uqdet.core.errors import UqdetError
from uqdet.core.files import atomic_path, require_writable
from uqdet.data.detections.table import Detections
from uqdet.report.draw import draw_detections


def validate_folder(folder: Path, images: Sequence[Path]) -> None:
    """Pictures among the images could replace one, and would be read as input the next time."""
    target = folder.resolve()
    for image in (path.expanduser().resolve() for path in images):
        if target.is_relative_to(image) or (image.is_file() and image.parent == target):
            raise UqdetError(f"--draw: {folder} is among the images. Give a folder of its own.")
    require_writable(folder)


def write_pictures(detections: Detections, pictures: Mapping[str, Picture], folder: Path) -> None:
    for name in tqdm(detections.frames["image"], desc="draw", unit="image"):
        with atomic_path(folder / f"{name}.png") as partial:
            draw_detections(pixels_of(pictures[name]), detections.select([name])).save(partial, "PNG")
