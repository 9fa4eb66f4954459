"""One title and one colour per variant, the same in every table and plot."""

from collections import Counter
from collections.abc import Mapping
from itertools import cycle

import pandas as pd

# Paul Tol's muted scheme, then Okabe and Ito's: both are made for colour-blind readers.
_COLOURS = {
    "nodrop": "#332288",
    "bb10": "#88CCEE",
    "bb": "#44AA99",
    "bb2d10": "#117733",
    "sn": "#CC6677",
    "sn2d": "#882255",
    "laplace": "#DDCC77",
    "gauss": "#999933",
    "combined": "#AA4499",
}
_SPARE_COLOURS = ["#0072B2", "#E69F00", "#000000", "#D55E00", "#009E73", "#777777", "#56B4E9", "#CC79A7"]


def legend(titles: Mapping[str, str]) -> pd.DataFrame:
    """`variant`, `title` and `colour`, from each variant's title. A title that repeats gets its variant's name."""
    uses = Counter(titles.values())
    spare = cycle(_SPARE_COLOURS + [colour for name, colour in _COLOURS.items() if name not in titles])
    rows = [
        (name, title if uses[title] == 1 else f"{title} ({name})", _COLOURS.get(name) or next(spare))
        for name, title in titles.items()
    ]
    return pd.DataFrame(rows, columns=["variant", "title", "colour"], dtype="str")
