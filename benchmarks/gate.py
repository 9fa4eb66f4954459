"""How often does `--fail-if-worse map50` fail equal detectors, and how often does it catch the loss of one class?

python -m benchmarks.gate [--runs 400]
"""

import argparse

import numpy as np
import pandas as pd

from tests.analysis.rivals import failures, rivals
from uqdet.stats.estimate import wilson

SCENES = {
    "200 photos, 80 classes": {"sequences": 200, "classes": 80, "per_sequence": 6},
    "200 photos, 10 classes": {"sequences": 200, "classes": 10},
    "1,000 photos, 20 classes": {"sequences": 1000},
    "20 videos, 10 classes": {"sequences": 20, "length": 30, "classes": 10, "per_sequence": 20},
    "5 videos, 10 classes": {"sequences": 5, "length": 60, "classes": 10, "per_sequence": 40},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs, rows = parser.parse_args().runs, []
    for name, scene in SCENES.items():
        equal = np.array([[bool(each) for each in failures(rivals(seed, **scene))] for seed in range(runs)])
        either = equal.any(axis=1).mean()
        row = {"scene": name, "by mAP": equal[:, 0].mean(), "by a class": equal[:, 1].mean(), "by either": either}
        row["interval"] = "{:.3f} to {:.3f}".format(*wilson(either, runs, 0.95))
        for harm in (0.5, 1.0):
            harmed = [failures(rivals(seed, **scene, harm=harm)) for seed in range(runs // 8)]
            row[f"{harm:.0%} lost: mAP"] = np.mean([on_map for on_map, _ in harmed])
            row[f"{harm:.0%} lost: class"] = np.mean(["c2" in classes for _, classes in harmed])
        rows.append(row)
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
