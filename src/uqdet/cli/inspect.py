"""`uqdet inspect`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer


def inspect(
    labels: Annotated[Path, typer.Argument(help="A file, folder or zip of labels, in any format of `evaluate`.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Count the frames of each split and the boxes of each class, by the thesis's rules. Needs no images."""
    from uqdet.datasets.splits import count_labels

    counts, remarks = count_labels(labels)
    for remark in remarks:
        print(f"note: {remark}", file=sys.stderr)
    if as_json:
        print(json.dumps(counts))
        return
    width = max(map(len, [*counts["splits"], *counts["boxes"]]))
    print(f"{'frames':<{width + 2}} {counts['frames']:>9,}")
    for title, key in (("frames per split", "splits"), ("boxes per class", "boxes")):
        print(f"\n{title}")
        for name, count in counts[key].items():
            print(f"  {name:<{width}} {count:>9,}")
