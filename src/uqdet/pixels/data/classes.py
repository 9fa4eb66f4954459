"""Images with one class each: MNIST's idx files, CIFAR-10's binary batches, or a folder for each class."""

import gzip
import io
import math
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.io.names import part_named
from uqdet.pixels.data.files import Dataset, Example, File, in_memory, require_modest, require_one_folder, split_named
from uqdet.pixels.data.params import LabelCoding
from uqdet.pixels.data.targets import class_indices
from uqdet.tables.names import is_image

_IDX = re.compile(r"(train|t10k)-(images|labels)[-.]idx\d-ubyte(\.gz)?")
_CIFAR = re.compile(r"(data_batch_\d|test_batch)(\.bin)?")
_CIFAR_RECORD = 1 + 3 * 32 * 32


def read_classes(files: Sequence[File], labels: LabelCoding) -> Dataset:
    if idx := {(match[1], match[2]): file for file in files if (match := _IDX.fullmatch(file.path.name))}:
        return _read_idx(idx, labels)
    if batches := {file.path.name: file for file in files if _CIFAR.fullmatch(file.path.name)}:
        return _read_cifar([batches[name] for name in sorted(batches)], labels)
    return _read_class_folders(files)


def _read_idx(files: dict[tuple[str, str], File], labels: LabelCoding) -> Dataset:
    splits = {}
    for prefix, split in (("train", "train"), ("t10k", "test")):
        for content in ("images", "labels"):
            if (prefix, content) not in files:
                raise UqdetError(f"found no idx file {prefix}-{content}. Give all four files, or their folder.")
        images, ids = _idx_array(files[prefix, "images"], 3), _idx_array(files[prefix, "labels"], 1)
        if len(images) != len(ids):
            raise UqdetError(f"{files[prefix, 'labels']} has {len(ids):,} labels for {len(images):,} images.")
        splits[split] = _examples(prefix, images[..., None], class_indices(ids, labels, str(files[prefix, "labels"])))
    return Dataset(splits, tuple(labels.classes))


def _idx_array(file: File, dimensions: int) -> np.ndarray:
    damaged = UqdetError(f"{file} is not a whole idx file of bytes. Get it again.")
    packed = file.read()
    stream = gzip.open(io.BytesIO(packed)) if file.path.suffix == ".gz" else io.BytesIO(packed)  # noqa: SIM115
    try:
        header = stream.read(4 + 4 * dimensions)
        shape = tuple(map(int, np.frombuffer(header, ">u4", dimensions, 4)))
        if header[:4] != bytes([0, 0, 8, dimensions]):
            raise damaged
        if file.path.suffix == ".gz":
            require_modest(math.prod(shape), len(packed), file)
        content = stream.read(min(math.prod(shape) + 1, sys.maxsize))
    except (OSError, EOFError, ValueError, zlib.error):
        raise damaged from None
    if len(content) != math.prod(shape):
        raise damaged
    return np.frombuffer(content, np.uint8).reshape(shape)


def _read_cifar(batches: Sequence[File], labels: LabelCoding) -> Dataset:
    if not (binary := [file for file in batches if file.path.suffix == ".bin"]):
        raise UqdetError(f"{batches[0]} is a pickle, and those are never opened. Give cifar-10-binary.tar.gz.")
    splits: dict[str, list[Example]] = defaultdict(list)
    for file in binary:
        content = np.frombuffer(file.read(), np.uint8)
        if not len(content) or len(content) % _CIFAR_RECORD:
            raise UqdetError(f"{file} is not a whole CIFAR-10 batch. Get it again.")
        records = content.reshape(-1, _CIFAR_RECORD)
        images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        split = "test" if file.path.stem == "test_batch" else "train"
        splits[split] += _examples(file.path.stem, images, class_indices(records[:, 0], labels, str(file)))
    return Dataset(dict(splits), tuple(labels.classes))


def _read_class_folders(files: Sequence[File]) -> Dataset:
    """`train/cat/1.jpg`, or `cat/1.jpg`. The folders name the classes."""
    images = [file for file in files if is_image(file.path.name)]
    split_of = {file: split_named(file.path.parent.parent.name) for file in images}
    if any(split_of.values()):
        for file in (file for file in images if not split_of[file]):
            raise UqdetError(f"{file} lies in no folder such as train/CLASS, as the others do. Move it into one.")
    else:
        parents = {file.path.parent.parent for file in images}
        for file in (file for file in images if file.path.parent in parents):
            raise UqdetError(f"{file} lies beside the folders of the classes. Move it into one, or remove it.")
        require_one_folder({str(parent) for parent in parents})
    seen: dict[tuple[str, ...], File] = {}
    for file in images:
        if (earlier := seen.setdefault((split_of[file], *file.path.parts[-2:]), file)) is not file:
            raise UqdetError(f"{earlier} and {file} are two images of one name and class. Remove one of them.")
    classes = sorted({file.path.parent.name for file in images if split_of[file] in ("train", "")})
    if len(classes) < 2 or any(map(part_named, classes)):
        raise UqdetError("found no classes. Give idx files, CIFAR-10's batches, or folders such as train/CLASS.")
    splits = defaultdict(list)
    for file in images:
        if (name := file.path.parent.name) not in classes:
            raise UqdetError(f"{file} is of the class {name}, which has no training images. Add some, or remove it.")
        target = partial(_one_pixel, classes.index(name))
        splits[split_of[file] or "train"].append(Example(f"{name}/{file.path.name}", file.pixels, target))
    return Dataset(dict(splits), tuple(classes), any(file.is_jpeg for file in images))


def _one_pixel(index: int, _: tuple[int, ...]) -> np.ndarray:
    return np.full((1, 1), index, np.int16)


def _examples(prefix: str, images: np.ndarray, indices: np.ndarray) -> list[Example]:
    pairs = enumerate(zip(images, indices.reshape(-1, 1, 1), strict=True))
    return [in_memory(f"{prefix}-{number:05}", image, target) for number, (image, target) in pairs]
