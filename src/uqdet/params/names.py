"""`names`: what plots and the report call the splits."""

from uqdet.params.section import Section


class Names(Section):
    test: str = "DAY"
    shifted: str = "NIGHT"
    known_test: str = "DAY-Car"
    novel: str = "DAY-TB"
