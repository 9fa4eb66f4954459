"""The `weights` of a variant's `detector`: where they lie, whether they changed, and whether they may be loaded."""

import glob
import hashlib
from contextlib import suppress
from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.core.files import files_within, sha256_of, study_root
from uqdet.core.params import Params, read_yaml
from uqdet.core.variants import LIBRARY_DETECTORS, Variant, Variants
from uqdet.models.recipe import Outside


def weights_path(variant: Variant) -> Path | None:
    """The file or folder of a variant's weights. None if it has none, or those that torchvision published."""
    if variant.weights is None or variant.has_published_weights:
        return None
    return study_root() / Path(variant.weights).expanduser()


def weights_files(path: Path) -> list[Path]:
    """The path and what belongs to it: an ONNX file may keep its tensors in a second one."""
    beside = sorted(path.parent.glob(f"{glob.escape(path.name)}[._]data")) if path.suffix == ".onnx" else []
    return [path, *beside]


def weights_digest(path: Path) -> str:
    files = (file for each in weights_files(path) for file in files_within(each))
    return hashlib.sha256("".join(map(sha256_of, files)).encode()).hexdigest()


def found_weights(model_file: Path, outside: Outside) -> Path | None:
    """Find the weights that the model file was made with: in this study, in the file's own study, or beside it."""
    variant = outside.variant
    # A model file may come from anyone, so only params.yaml can allow a pickle or a file of methods/.
    runs_code = variant.unpickle or variant.detector not in LIBRARY_DETECTORS
    if runs_code and not _is_in_params(variant):
        with_weights = f" with the weights {variant.weights}" if variant.weights else ""
        raise UqdetError(
            f"{model_file} needs the detector {variant.detector}{with_weights}, and loading that may run code. Run "
            "this in the study whose params.yaml names the same."
        )
    if (path := weights_path(variant)) is None:
        return None
    places = [path]
    if not runs_code:
        folder = model_file.absolute().parent
        places += [folder.parent.parent / str(variant.weights), folder / path.name]
    if not (present := [place for place in places if place.exists()]):
        raise UqdetError(f"{model_file} needs the weights {variant.weights}, which are not there. Restore them.")
    for place in present:
        if weights_digest(place) == outside.weights_sha256:
            return place
    raise UqdetError(f"{present[0]} has changed since {model_file} was made. Restore it, or run `dvc repro`.")


def _is_in_params(variant: Variant) -> bool:
    keys = {"detector", "weights", "unpickle"}
    with suppress(UqdetError):
        entries = Params(read_yaml(Path("params.yaml"))).get("variants", Variants).values()
        return variant.model_dump(include=keys) in [entry.model_dump(include=keys) for entry in entries]
    return False
