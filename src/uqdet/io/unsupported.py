"""Formats that uqdet does not read, told apart only so that a message can name them."""

from uqdet.io.jsonfile import JsonFile

_BY_KEYS = {
    "LabelMe JSON": {"shapes", "imagePath"},
    "Label Studio JSON": {"data", "annotations"},  # as results
    "Label Studio's JSON-MIN": {"annotation_id", "annotator"},
    "CreateML JSON": {"image", "annotations"},
    "Datumaro JSON": {"items", "categories"},
    "Supervisely JSON": {"objects", "size", "tags"},
    "VGG Image Annotator JSON": {"_via_img_metadata"},
    "Ultralytics' Results.to_json(), which names no image": {"class", "confidence", "box"},
    "Roboflow's inference JSON": {"predictions"},
    "Darknet's JSON": {"frame_id", "filename", "objects"},
    "mmdetection's JSON of one image": {"labels", "scores", "bboxes"},
}
_BY_SUFFIX = {
    (".tfrecord", ".record"): "TFRecord",
    (".pkl", ".pickle"): "a pickle, as mmdetection's --out writes",
    (".pth", ".pt"): "a PyTorch file",
    (".ndjson", ".jsonl", ".odgt"): "JSON Lines",
    (".xlsx", ".xls", ".ods"): "a spreadsheet",
    (".csv", ".tsv"): "CSV",
    (".mat",): "a MATLAB file",
}
_TEXT_BY_PATH = {"/_annotations.txt": "Roboflow's text for YOLO in Keras or PyTorch", "/labelTxt/": "DOTA's text"}
XML_ROOTS = {"dataset": "dlib's XML"}


def json_format(file: JsonFile) -> str | None:
    keys = file.whole.keys() if isinstance(file.whole, dict) else file.first().keys()
    return next((name for name, needed in _BY_KEYS.items() if needed <= keys), None)


def text_format(name: str) -> str | None:
    return next((format for step, format in _TEXT_BY_PATH.items() if step in f"/{name}"), None)


def suffix_format(name: str) -> str | None:
    return next((format for suffixes, format in _BY_SUFFIX.items() if name.lower().endswith(suffixes)), None)
