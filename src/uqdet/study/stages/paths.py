"""Where the stages keep their files, relative to the study's folder."""

from pathlib import Path

SYNTHETIC = Path("data/synthetic")
RAW = Path("data/raw")
WEIGHTS = RAW / "weights.json"
PREPARED = Path("data/prepared")
SPLITS = Path("data/splits")
BASE = Path("data/base")
MODELS = Path("data/models")
PREDICTIONS = Path("data/predictions")
DERIVED = Path("data/derived")
RESULTS = Path("data/results")
SHIFTS = Path("data/shifts")
RAW_SHIFTS = Path("data/raw_shifts")
TRAINED_ON = Path("data/trained_on")
"""For each variant, a hash of the data that its `trained_on` is looked up in. The stage `download` writes it."""
ABLATIONS = Path("data/studies")
NOVELTY = Path("data/novelty")
CALIBRATION = Path("data/calibration")
METRICS = Path("metrics")
PLOTS = Path("plots")
REPORT = Path("report")

# Of the pixel studies alone.
MANIFEST = RAW / "files.parquet"
ENCODER = RAW / "encoder.json"
HISTORIES = Path("data/histories")
PICTURES = "pictures.npz"
"""In a variant's folder of predictions."""


def split_file(split: str) -> Path:
    return SPLITS / f"{split}.parquet"


def shift_manifest(shift: str, content: str) -> Path:
    """The `images` or `labels` of a named shift's own data set, with their checksums."""
    return RAW_SHIFTS / shift / f"{content}.parquet"


def model_file(variant: str) -> Path:
    return MODELS / f"{variant}.safetensors"
