"""Whether two sets of predictions can be compared, as `evaluate` and `monitor` both have to ask."""

from uqdet.calibration.file import FittedCalibration
from uqdet.core.errors import UqdetError
from uqdet.tables.detections import Provenance


def require_same_detector(where: str, known: FittedCalibration | Provenance, new: Provenance) -> None:
    """Otherwise a change of detector would be reported as a change of data. `where` names the source of `known`."""
    if not (known.model_hash and new.model_hash):
        return
    if known.model_hash != new.model_hash:
        raise UqdetError(f"{where} is from another model than the predictions. Make both with the same model.")
    if not samples_alike(known, new):
        raise UqdetError(
            f"{where} was made with method {known.method} and {known.passes} passes, and the predictions with "
            f"{new.method} and {new.passes}. Make both the same way."
        )
    for key, value in known.selection.items():
        if new.selection.get(key, value) != value:
            raise UqdetError(
                f"{where} was made with {key} {value:g}, and the predictions with {new.selection[key]:g}. "
                "Make both the same way."
            )


def samples_alike(known: FittedCalibration | Provenance, new: Provenance) -> bool:
    """Sparse and dense passes draw from the same distribution."""
    same_method = known.method == new.method or {known.method, new.method} == {"sparse", "dense"}
    return same_method and known.passes == new.passes


def unlisted_frames_remark(where: str) -> str:
    return (
        f"{where} cannot list frames without detections, so the alarm compares only frames that have some, "
        "and misses a shift that empties frames. Parquet, Scalabel JSON and uqdet's CSV can list them."
    )
