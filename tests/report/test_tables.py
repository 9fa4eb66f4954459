import pandas as pd
import pytest

from uqdet.report.blocks import NothingToShow, Table
from uqdet.report.page import to_latex
from uqdet.report.sections.calibration import merge_thin_bins
from uqdet.report.tabular import trimmed
from uqdet.report.wording import sides, spread
from uqdet.stats.estimate import Measured, number


@pytest.mark.parametrize(
    ("value", "text"), [(33059, "33,059"), (0.48812, "0.488"), (0.001, "0.001"), (-4e-5, "-4e-05"), (-0.0, "0")]
)
def test_a_small_number_is_not_rounded_to_zero(value, text):
    assert number(value) == text


def test_latex_escapes_names_and_keeps_reasons():
    rows = [["[a]", Measured(-0.5, -0.6, -0.4)], [r"\input{x}", Measured(note="under 5% of a_b")]]
    latex = to_latex(Table(["R&D #1", "$"], rows, ""), "name", "100%")
    for expected in (
        r"R\&D \#1 & \$ \\",
        r"{[}a{]} & $-$0.500 {\scriptsize [$-$0.600, $-$0.400]} \\",
        r"\textbackslash{}input\{x\} & n/a\textsuperscript{a} \\",
        r"\textsuperscript{a}under 5\% of a\_b",
        r"\caption{100\%}",
    ):
        assert expected in latex


def test_only_rows_and_columns_without_any_number_are_dropped():
    table = trimmed(["name", "a", "b"], [["zero", Measured(0.0), Measured()], ["null", Measured(), Measured()]], "")
    assert (table.header, table.rows) == (["name", "a"], [["zero", Measured(0.0)]])
    with pytest.raises(NothingToShow, match="no objects"):
        trimmed(["a"], [[Measured(note="no objects")]], "")


def test_findings_follow_the_numbers():
    cells = {"A": Measured(2, 1.5, 2.5), "B": Measured(0.5, 0.2, 0.8), "C": Measured(1.2, 0.9, 1.5), "D": Measured()}
    assert sides("It", cells, 1) == " It is above 1 for A; below 1 for B; not told apart from 1 for C."
    assert spread("It", cells) == " It runs from 0.500 (B) to 2 (A)."
    assert sides("It", {"D": Measured(3)}) == spread("It", {"D": Measured()}) == ""


def test_pooled_bins_are_weighted_by_their_detections():
    bins = {"score": [0.1, 0.2, 0.7, 0.9], "precision": [0, 0.5, 0.5, 1], "detections": [2, 18, 4, 6], "variant": "x"}
    pooled = merge_thin_bins(pd.DataFrame(bins), 10)
    assert list(pooled["score"]) == pytest.approx([0.19, 0.82])
    assert list(pooled["precision"]) == pytest.approx([0.45, 0.8])
