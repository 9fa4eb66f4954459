"""One page with every result."""

import json
from collections import defaultdict

import numpy as np
import pandas as pd

from uqdet.analysis.params import Statistics
from uqdet.core.params import Params
from uqdet.pixels.analysis.roles import Roles
from uqdet.pixels.analysis.run import CURVES
from uqdet.pixels.data.prepare import DESCRIPTION
from uqdet.pixels.models.params import Dense, Inference, Train
from uqdet.pixels.report.results import Maps, PixelResults
from uqdet.pixels.report.write import write_report
from uqdet.pixels.split import Split
from uqdet.pixels.studies import study_of
from uqdet.study.stages.paths import PICTURES, PREDICTIONS, PREPARED, REPORT
from uqdet.study.stages.tables import read_curve, read_metrics


def run(params: Params) -> None:
    roles = Roles.of(params)
    results = PixelResults(
        metrics={"results": read_metrics("results")},
        curves={name: read_curve(name) for name in (*CURVES, "loss")},
        claims=read_metrics("claims"),
        study=study_of(params),
        roles=roles,
        description=json.loads((PREPARED / DESCRIPTION).read_bytes()),
        splits={name: Split.open(PREPARED / name) for name in ("test", "other") if (PREPARED / name).is_dir()},
        statistics=params.get("statistics", Statistics),
        network=None if roles.is_lenet else params.get("model", Dense),
        encoder_is_trained=params.get("train", Train).encoder == "trained",
        passes=params.get("inference", Inference).passes,
        maps=_maps(roles.richest),
        sums=pd.read_parquet(PREDICTIONS / roles.richest / "test.parquet"),
    )
    write_report(results, REPORT)


def _maps(variant: str) -> dict[tuple[str, int], Maps]:
    maps: dict[tuple[str, int], Maps] = defaultdict(dict)
    with np.load(PREDICTIONS / variant / PICTURES) as stored:
        for key, values in stored.items():
            split, row, kind = key.split("/")
            maps[split, int(row)][kind] = values
    return maps
