"""Where these stages keep the files that the detection study lacks."""

from pathlib import Path

from uqdet.study.stages.paths import MODELS, RAW

MANIFEST = RAW / "files.parquet"
ENCODER = RAW / "encoder.json"
HISTORIES = Path("data/histories")
PICTURES = "pictures.npz"
"""In a variant's folder of predictions."""


def model_file(variant: str) -> Path:
    return MODELS / f"{variant}.safetensors"
