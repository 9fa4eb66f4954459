import errno

import pandas as pd
import pytest

from uqdet.core.errors import exit_on_bad_input
from uqdet.core.files import atomic_path
from uqdet.tables.csv import unescape_formulas, write_csv


def test_a_full_disk_keeps_the_old_file_and_gets_one_line(tmp_path, capsys):
    path = tmp_path / "result"
    path.write_text("old")
    with pytest.raises(SystemExit, match="2"), exit_on_bad_input(), atomic_path(path) as partial:
        partial.write_text("half of the n")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"result": "old"}
    assert capsys.readouterr().err.count("\n") == 1


def test_text_never_becomes_a_formula_and_reads_back(tmp_path):
    table = pd.DataFrame({"name": ["=1+1", "@sum", "-x", "'=quoted", "plain"], "value": -1.5})
    write_csv(tmp_path / "t.csv", table)
    assert (tmp_path / "t.csv").read_text().splitlines()[1:4] == ["'=1+1,-1.5", "'@sum,-1.5", "'-x,-1.5"]
    assert unescape_formulas(pd.read_csv(tmp_path / "t.csv"))["name"].tolist() == table["name"].tolist()
