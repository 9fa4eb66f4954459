"""Stage `synthetic`: generate the street scenes, if they are the source."""

from uqdet.core.files import write_text
from uqdet.core.params import Params
from uqdet.datasets.params import Synthetic
from uqdet.datasets.synthetic.archives import write_archives
from uqdet.study.stages.paths import SYNTHETIC


def run(params: Params) -> None:
    if params.get("data.source", str) == "synthetic":
        write_archives(params.get("synthetic", Synthetic), SYNTHETIC / "images.zip", SYNTHETIC / "labels.zip")
    else:
        write_text(SYNTHETIC / "unused.txt", "data.source is not synthetic.\n")
