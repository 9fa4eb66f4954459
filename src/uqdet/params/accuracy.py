"""`accuracy`: average precision."""

from uqdet.params.section import Section


class Accuracy(Section):
    coco: bool = True
