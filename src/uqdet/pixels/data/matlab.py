"""NYUv2 and Make3D as their authors publish them, in MATLAB files."""

import io
import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from uqdet.core.errors import UqdetError
from uqdet.pixels.data.files import Dataset, Example, File, split_named
from uqdet.pixels.data.params import LabelCoding
from uqdet.pixels.data.targets import class_indices, valid_depths
from uqdet.pixels.studies import Task
from uqdet.tables.names import is_image

NYU_FRAMES = "nyu_depth_v2_labeled.mat"
MAKE3D_DEPTH = "depth_sph_corr-"


def read_nyu(files: Sequence[File], task: Task, labels: LabelCoding) -> Dataset:
    """Read NYUv2. Its HDF5 arrays are `(frames, channels, width, height)`, and MATLAB's indices count from 1."""
    import h5py

    file, splits = _named(files, NYU_FRAMES), _named(files, "splits.mat")
    try:
        arrays = h5py.File(file.source.stream(file.member))
        images, targets = arrays["images"], arrays["depths" if task == "depth" else "labels"]
    except (OSError, KeyError):
        raise UqdetError(f"{file} is cut short, or is not NYUv2's labelled set. Get it again.") from None
    to_40 = None if task == "depth" else np.append(0, _variable(_named(files, "classMapping40.mat"), "mapClass"))

    def image(index: int) -> np.ndarray:
        return np.ascontiguousarray(images[index].T)

    def target(index: int, name: str, _: tuple[int, ...]) -> np.ndarray:
        values = targets[index].T
        return valid_depths(values, labels, name) if to_40 is None else class_indices(to_40[values], labels, name)

    def example(number: int) -> Example:
        name = f"frame {number} of {file}"
        return Example(f"{number:04}", partial(image, number - 1), partial(target, number - 1, name), name)

    numbers = {split: _variable(splits, f"{split}Ndxs").ravel().astype(int) for split in ("train", "test")}
    if max(map(max, numbers.values())) > len(images):
        raise UqdetError(f"{splits} names more frames than the {len(images)} of {file}. Give the published files.")
    classes = () if task == "depth" else tuple(labels.classes)
    return Dataset({split: [example(int(number)) for number in own] for split, own in numbers.items()}, classes)


def read_make3d(files: Sequence[File], labels: LabelCoding) -> Dataset:
    """Read Make3D, which pairs `img-ID.jpg` with `depth_sph_corr-ID.mat`.

    The laser's grid spans the whole image, at another resolution.
    """
    images = {file.path.stem.removeprefix("img-"): file for file in files if is_image(file.path.name)}
    splits = defaultdict(list)
    for file in sorted(files, key=lambda file: file.path.name):
        if file.path.name.startswith(MAKE3D_DEPTH):
            if (name := file.path.stem.removeprefix(MAKE3D_DEPTH)) not in images:
                raise UqdetError(f"{file} has no image img-{name}.jpg. Give the archives of the images too.")
            split = split_named(str(images[name].path.parent)) or split_named(str(file.path.parent)) or "train"
            splits[split].append(Example(name, images[name].pixels, partial(_laser_grid, file, labels), str(file)))
    return Dataset(dict(splits), is_jpeg=True)


def _laser_grid(file: File, labels: LabelCoding, _: tuple[int, ...]) -> np.ndarray:
    grid = _variable(file, "Position3DGrid")
    if grid.shape != (55, 305, 4):
        raise UqdetError(f"{file} holds a grid of shape {grid.shape}, and Make3D's is (55, 305, 4). Replace it.")
    return valid_depths(grid[:, :, 3], labels, str(file))


def _named(files: Sequence[File], name: str) -> File:
    for file in files:
        if file.path.name == name:
            return file
    raise UqdetError(f"{NYU_FRAMES} needs {name}. Put it in the same folder, or add it to the list.")


def _variable(file: File, name: str) -> Any:
    try:
        return loadmat(io.BytesIO(file.read()), variable_names=[name])[name]
    except (MatReadError, KeyError, ValueError, OSError, NotImplementedError, TypeError, IndexError, zlib.error):
        raise UqdetError(f"{file} is not a whole MATLAB file with the variable {name}. Get it again.") from None
