"""When rows that make no sense are slips in a sound file, and when they show that the file is of another format."""

ODD_SHARE = 0.05
ODD_LABEL = "(odd row)"
"""The class of an odd row that has to stay in its place. No labels or calibration have it."""
NO_NAME = "(no name)"
"""The class of a detection whose class is blank. It is left out like any class that the labels lack."""
_MANY_GOOD = 50


def are_few(odd: int, total: int) -> bool:
    """Whether `odd` of `total` rows are slips: a small share, beside enough good rows to show the format."""
    return odd == 0 or (odd <= ODD_SHARE * total and total - odd >= _MANY_GOOD)
