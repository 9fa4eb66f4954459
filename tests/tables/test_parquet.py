import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.data.writers import random_labels
from uqdet.core.errors import UqdetError
from uqdet.tables.detections import Detections
from uqdet.tables.detections_file import load_detections, save_parts
from uqdet.tables.labels import load_labels, save_labels
from uqdet.tables.provenance import Provenance

LABELS = random_labels(3)
DETECTIONS = Detections(
    LABELS.boxes[["image", "label", "x1", "y1", "x2", "y2"]].assign(score=0.5, score_var=float("nan")),
    LABELS.frames[["image", "width", "height"]].assign(brightness=0.5),
    Provenance(name="mine", title="Mine", classes=LABELS.classes),
)


@pytest.fixture
def path(tmp_path):
    save_parts([DETECTIONS.select(["f0000"]), DETECTIONS.select(["f0001", "f0002"])], tmp_path / "p.parquet")
    return tmp_path / "p.parquet"


@pytest.mark.slow
def test_a_flipped_bit_is_refused_or_changes_nothing(path):
    whole, clean, refused = path.read_bytes(), load_detections(path), 0
    pd.testing.assert_frame_equal(clean.rows, DETECTIONS.rows)
    for at in range(0, len(whole), 7):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            read = load_detections(path)
        except UqdetError as error:
            refused += "is damaged" in str(error)
        else:
            assert read.rows.equals(clean.rows) and read.frames.equals(clean.frames), at
            assert read.provenance == clean.provenance, at
    assert refused > 100


def test_a_users_script_may_rewrite_the_table(path):
    pq.write_table(pq.read_table(path).slice(1), path)
    assert len(load_detections(path).rows) == len(DETECTIONS.rows) - 1


@pytest.mark.parametrize(("old", "new"), [(b"daytime", b"daytimd"), (b'"truck"', b'"trucc"')])
def test_labels_have_checksums_too(path, old, new):
    save_labels(LABELS, path)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(UqdetError, match="is damaged"):
        load_labels(path)
