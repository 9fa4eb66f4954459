"""`calibration`: whether a score is the chance of being right."""

from pydantic import PositiveInt

from uqdet.params.section import Section, Share


class Calibration(Section):
    min_score: Share = 0.05
    bins: PositiveInt = 60
    laece_bins: PositiveInt = 25
