"""`report`: the gallery of report/index.html."""

from pydantic import NonNegativeInt

from uqdet.params.section import Section, Share


class Report(Section):
    pictures: NonNegativeInt = 4
    min_score: Share = 0.3
