"""Find the label files in a folder or an archive, tell their format, and read them."""

from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.core.progress import counted
from uqdet.io.images.files import ImageFiles, open_images
from uqdet.io.images.source import Folder, SingleFile, Source, open_source
from uqdet.io.jsonfile import JsonFile
from uqdet.io.labels.classes import class_key, meaning
from uqdet.io.labels.coco import is_coco, read_coco
from uqdet.io.labels.cvat import is_cvat, read_cvat
from uqdet.io.labels.kitti import is_kitti, read_kitti, read_kitti_tracking
from uqdet.io.labels.labelstudio import is_label_studio, read_label_studio
from uqdet.io.labels.mot import read_mot
from uqdet.io.labels.raw import LabelFormat, RawLabels
from uqdet.io.labels.scalabel import is_scalabel, is_single_frame, read_scalabel
from uqdet.io.labels.textlabels import label_files, rows_of
from uqdet.io.labels.videos import read_videos
from uqdet.io.labels.visdrone import is_visdrone, read_visdrone_images, read_visdrone_videos
from uqdet.io.labels.voc import parse_xml, read_voc
from uqdet.io.labels.yolo import is_yolo, read_yolo
from uqdet.io.labels.yoloconfig import CLASS_FILES, YAML_FILES, open_subfolder, open_yaml
from uqdet.io.names import folder_of, part_within
from uqdet.io.tracking import Layout, layout_of, own_files
from uqdet.io.unsupported import XML_ROOTS, json_format, suffix_format, text_format
from uqdet.tables.names import is_image

_OTHER_COCO_TASKS = ("captions_", "person_keypoints_")
_LABEL_FILES = (".json", ".txt", ".xml", ".data", "seqinfo.ini", ".seqmap", ".seqmap.training", *CLASS_FILES)
_OTHER_ARCHIVES = (".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")

ImageSizes = ImageFiles | tuple[float, float]
Fallback = str | Path | tuple[float, float]
"""For YOLO labels without their images, as CVAT exports them: a folder or zip of the images, or one size for all."""


def open_labels(path: Path) -> Source:
    """As `open_source`, but a YOLO data set may also be given by its data.yaml or by a folder of its labels."""
    path = path.expanduser().absolute()
    if path.suffix.lower() in YAML_FILES and path.is_file():
        return open_yaml(path)
    if path.suffix.lower() == ".data" and path.is_file():
        return Folder(path.parent)
    return (open_subfolder(path) if path.is_dir() else None) or open_source(path)


def label_names(source: Source) -> list[str]:
    """Every file that may bear on the labels."""
    names = source.names()
    if isinstance(source, SingleFile) and not is_image(source.name):
        if source.name.lower().endswith(_OTHER_ARCHIVES):
            raise UqdetError(f"{source.describe(source.name)} is not a zip. Unpack it and give the folder.")
        return names
    if found := [name for name in names if name.lower().endswith(_LABEL_FILES)]:
        return found
    raise _no_labels(source)


def scan(source: Source, images: ImageSizes | None = None, fallback: Fallback | None = None) -> RawLabels:
    """Detect the format of the labels, and read them. `images` give YOLO's boxes their size, and videos their length.

    By default they are those beside the labels, or else the `fallback`.
    """
    raw = _read(source, images, fallback)
    raw.settle_odd()
    _read_masks_as_regions(raw)
    return raw


def _read(source: Source, images: ImageSizes | None, fallback: Fallback | None) -> RawLabels:
    names, raw = label_names(source), RawLabels()
    if isinstance(source, SingleFile) and suffix_format(source.name):
        raise _no_labels(source)
    is_lone_json = isinstance(source, SingleFile) and not source.name.lower().endswith((".txt", ".xml"))
    _read_json(source, [name for name in names if is_lone_json or name.lower().endswith(".json")], raw)
    if raw.frames:
        raw.tally.add("files", "not read, text files beside JSON labels", len(label_files(source, names)))
        return raw
    if raw.format == "Label Studio":
        raise UqdetError(f"{source.path}: no task has been submitted. Submit them in Label Studio, and export again.")
    raw, files = RawLabels(), own_files(label_files(source, names), "gt")
    if layout := layout_of(source, files):
        _read_tracking(source, files, layout, images.names if isinstance(images, ImageFiles) else source.names(), raw)
        return raw
    raw.format = _text_format(source, names)
    if raw.format == "KITTI":
        read_kitti(source, names, raw)
    elif raw.format == "YOLO":
        read_yolo(source, names, images or _images_beside(source, fallback), raw)
    else:
        _read_xml(source, names, raw)
    return raw


def _read_xml(source: Source, names: list[str], raw: RawLabels) -> None:
    files = [name for name in names if name.lower().endswith(".xml")]
    if files and is_cvat(parse_xml(source, files[0])):
        raw.format = "CVAT"
        for name in files:
            if is_cvat(root := parse_xml(source, name)):
                read_cvat(root, name, source.describe(name), part_within(source.path, name), raw)
            else:
                raw.tally.add("files", "not read, XML that is not CVAT's", example=name)
    else:
        read_voc(source, names, raw)
    if not raw.frames:
        raise _no_labels(source)


def _read_tracking(source: Source, files: list[str], layout: Layout, images: list[str], raw: RawLabels) -> None:
    if layout == "VisDrone":
        raw.format = "VisDrone"
        read_visdrone_images(source, files, raw)
        return
    raw.is_tracking, videos = True, list(read_videos(source, files, layout, images, raw))
    if layout == "KITTI tracking":
        raw.format = "KITTI"
        read_kitti_tracking(source, videos, raw)
    elif is_visdrone(videos):
        raw.format = "VisDrone"
        read_visdrone_videos(source, videos, raw)
    else:
        raw.format = "MOTChallenge"
        read_mot(source, videos, raw)


def _read_masks_as_regions(raw: RawLabels) -> None:
    """Make CrowdHuman's class `mask` ignore regions. A class of face masks differs: it has more than crowds."""
    names = raw.categories
    mask = next((name for name in names if class_key(name) == "mask"), None)
    if mask is None or "person" not in map(meaning, names) or "ignore" in names:
        return
    boxes = raw.boxes()
    if boxes.loc[boxes["category"] == mask, "ignore"].all():
        raw.rename(mask, "ignore")
        raw.declared = [name for name in raw.declared if name != mask]


def _read_json(source: Source, names: list[str], raw: RawLabels) -> None:
    first_of: dict[LabelFormat, str] = {}
    skipped, per_image_folders = [], set()
    for name in counted(names, "reading labels", "file"):
        file = (
            None if name.rpartition("/")[2].startswith(_OTHER_COCO_TASKS) and len(names) > 1 else JsonFile(source, name)
        )
        if file and is_label_studio(file):
            raw.format = "Label Studio"
            read_label_studio(file, name, part_within(source.path, name), raw)
        elif file and is_single_frame(file):
            raw.format = "BDD100K"
            per_image_folders.add(folder_of(name))
            read_scalabel(file, name, part_within(source.path, folder_of(name)), raw)
        elif file and is_coco(file):
            raw.format = "COCO"
            read_coco(file, name, part_within(source.path, name), raw)
        elif file and is_scalabel(file):
            raw.format = "BDD100K"
            read_scalabel(file, name, part_within(source.path, name), raw)
        else:
            skipped.append(name)
            continue
        first_of.setdefault(raw.format, name)
        if len(first_of) > 1:
            raise UqdetError(
                f"{source.path} holds labels in two formats: {' and '.join(first_of.values())}. "
                "Give the file or the folder of one of them."
            )
    for name in skipped:
        if folder_of(name) in per_image_folders:
            raw.tally.add("frames", "left out, its JSON file is not a frame's labels", example=name, fault=True)
        else:
            raw.tally.add("files", "not read, JSON without detection labels", example=name)


def _text_format(source: Source, names: list[str]) -> LabelFormat:
    files, has_classes = label_files(source, names), any(name.endswith(CLASS_FILES) for name in names)
    has_xml = any(name.lower().endswith(".xml") for name in names)
    if not has_xml and (other := next(filter(text_format, files), None)):
        raise _not_read(f"{source.describe(other)} is {text_format(other)}")
    for name in files[:1000]:
        for _, fields in rows_of(source, name):
            if is_kitti(fields) or (is_yolo(fields) and (has_classes or not has_xml)):
                return "KITTI" if is_kitti(fields) else "YOLO"
    return "YOLO" if files and has_classes and not has_xml else "VOC"


def _images_beside(source: Source, fallback: Fallback | None) -> ImageSizes:
    if (images := ImageFiles(source)).names:
        return images
    if fallback is None:
        raise UqdetError(
            f"{source.path}: YOLO boxes are fractions of their images, and there are no images here. Give the "
            "folder that holds data.yaml, `images` and `labels`, or --image-size if all images have one size."
        )
    return fallback if isinstance(fallback, tuple) else open_images(fallback)


def _not_read(finding: str) -> UqdetError:
    return UqdetError(f"{finding}, which uqdet does not read. Export the labels as COCO JSON, YOLO or Pascal VOC.")


def _no_labels(source: Source) -> UqdetError:
    if other := _unsupported_format(source):
        return _not_read(other)
    if isinstance(source, SingleFile):
        problem = f"{source.describe(source.name)} holds no labelled frames"
    elif images := sum(map(is_image, source.names())):
        problem = f"{source.path} holds {images:,} images and no label files"
    else:
        problem = f"{source.path} holds no label files"
    return UqdetError(
        f"{problem}. Use bdd100k_labels.zip, or labels in COCO, YOLO, VOC, KITTI, MOTChallenge or VisDrone format."
    )


def _unsupported_format(source: Source) -> str | None:
    """Says which file is in which format, judging by the first file with each extension."""
    for name in {Path(name).suffix.lower(): name for name in reversed(source.names())}.values():
        if name.lower().endswith(".json"):
            format = json_format(JsonFile(source, name))
        elif name.lower().endswith(".xml"):
            format = XML_ROOTS.get(parse_xml(source, name).tag)
        else:
            format = suffix_format(name)
        if format:
            return f"{source.describe(name)} is {format}"
    return None
