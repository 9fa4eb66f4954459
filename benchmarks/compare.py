"""How often does `compare` report a change between two revisions that differ only in the inference seed?

    python benchmarks/compare.py [STUDY] [--variant sn] [--seeds 20]

It runs a variant of a finished study with each seed, and compares every pair of seeds. Without a study, each run
draws new frames and two samples of a simulated detector's noise.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import chdir
from itertools import combinations
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.api.compare.seeds import STATISTICS, Scored, reports_a_change, scored, simulated_pairs
from uqdet.analysis.matching.run import build_run
from uqdet.api.predict.sources import open_model
from uqdet.core.params import Params, read_yaml
from uqdet.inference.params import Inference
from uqdet.inference.results import to_detections
from uqdet.metrics.matched import MatchedDetections
from uqdet.models.devices import pick_device
from uqdet.study.stages.frames import frame_reader
from uqdet.study.stages.paths import model_file, split_file
from uqdet.tables.labels import load_labels


def with_each_seed(variant: str, seeds: int) -> Iterator[Scored]:
    params = Params(read_yaml(Path("params.yaml")))
    labels, reader = load_labels(split_file("test")), frame_reader(params)
    model, settings = open_model(str(model_file(variant)), pick_device("auto")), params.get("inference", Inference)
    rows = labels.frames.set_index("image")[["source", "file"]]
    for seed in range(seeds):
        predictor = model.predictor(settings.model_copy(update={"seed": seed}))
        frames = {image: predictor.frame(image, reader.read(*where)) for image, where in rows.iterrows()}
        audited = predictor.audited(list(frames), lambda names, frames=frames: (frames[name] for name in names))
        found = to_detections([audited.run(frame)[audited.passes] for frame in frames.values()], audited.provenance())
        yield scored(build_run(MatchedDetections("test", found, labels, STATISTICS)))


def tell(what: str, pairs: Iterable[tuple[Scored, Scored]]) -> None:
    found = [reports_a_change(*pair) for pair in pairs]
    print(f"{what}: a change is reported in {sum(found)} of {len(found)} comparisons", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?")
    parser.add_argument("--variant", default="sn")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--runs", type=int, default=300)
    options = parser.parse_args()
    if options.study is None:
        tell("simulation", simulated_pairs(options.runs))
        return
    with chdir(options.study):
        tell(options.variant, combinations(with_each_seed(options.variant, options.seeds), 2))


if __name__ == "__main__":
    main()
