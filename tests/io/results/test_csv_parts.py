import numpy as np
import pandas as pd

import uqdet
from uqdet.io.results import csv


def test_a_csv_written_in_parts_keeps_every_digit_and_every_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(csv, "_CELLS_AT_ONCE", 26)
    lines = ["=b,,,,,,", *(f"{image},car,1,2,30,40,0.5,7" for image in "ca"), "d,,,,,,"]
    (tmp_path / "a.csv").write_text("\n".join(["image,label,x1,y1,x2,y2,score,own", *lines]))
    given = uqdet.read_predictions(tmp_path / "a.csv")
    given.rows["own"] = given.rows["score"] = [1 / 3, 1e-9]
    given.rows["other"] = [np.nan, -1e22]
    uqdet.write_predictions(given, tmp_path / "b.csv")
    found = uqdet.read_predictions(tmp_path / "b.csv")
    pd.testing.assert_frame_equal(found.rows, given.rows.reset_index(drop=True), check_exact=True)
    assert found.frames["image"].tolist() == ["=b", "c", "a", "d"]
