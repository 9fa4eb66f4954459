"""`report`: the gallery of report/index.html."""

from pydantic import NonNegativeInt

from uqdet.core.params import Section, Share


class Report(Section):
    pictures: NonNegativeInt = 4
    min_score: Share = 0.3
