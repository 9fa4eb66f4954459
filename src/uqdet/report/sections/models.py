"""The data, the models' titles, and how the models were trained and run."""

import math
from collections.abc import Callable, Collection

from uqdet.analysis.flags import STILL_FALLING
from uqdet.core.errors import some
from uqdet.core.methods import method_file
from uqdet.report.blocks import NothingToShow, Row, Table
from uqdet.report.results import Results
from uqdet.report.tabular import trimmed
from uqdet.report.wording import listed, plain
from uqdet.stats.estimate import MIN_SEEDS, Measured
from uqdet.tables.provenance import Provenance

DATA_KINDS = {
    "synthetic": (
        "The data is synthetic.",
        "These generated scenes show how the methods behave, not how real streets do.",
    ),
    "sample": ("The data is a sample of BDD100K.", "Its figures are not comparable with those on the full data set."),
    "full": ("The data is the full BDD100K.", "The table of frames says how much of each split was scored."),
    "custom": ("The data is a custom data set.", "The papers' figures were measured on other data."),
}
_PLACES = {"backbone": " in the backbone", "subnets": " in the class and box subnets", "decoder": " in the decoder"}
_PLACES["inserted"] = " that was inserted after its training"
_NOISES = {"bernoulli": "dropout", "gaussian": "Gaussian dropout"}
_LOSSES = {"energy": "the energy score"}
_HEADS = {
    "smooth_l1": "a point estimate of each box side",
    "laplace": "a learned Laplace distribution of each box side",
    "gaussian": "a learned Gaussian distribution of each box side",
    "full_gaussian": "a learned Gaussian distribution of all four box sides together",
}
_FUSIONS = {"cluster": "overlapping boxes averaged", "bayesod": "overlapping boxes fused by their variances"}


def inference(results: Results) -> Table:
    rows: list[Row] = []
    for model in results.models:
        for split, made in model.by_split.items():
            if made.method is None or (made.method == "plain" and split != "test"):
                continue
            audit = made.screen or {}
            threshold, kept, audited, frames = map(audit.get, ("threshold", "kept", "detections", "frames"))
            screen = threshold, kept, None if kept is None else round((1 - kept) * (audited or 0)), audited, frames
            where = "all" if made.method == "plain" else results.splits[split]
            cells = [Measured(math.nan if value is None else value) for value in (made.passes, *screen)]
            rows.append([results.title(made.name), where, made.method, *cells, _fallback(made, results.method)])
    header = ["variant", "split", "method", "passes", "screen threshold", "share kept", "lost", "of detections"]
    header += ["in frames", "fallback"]
    caption = "The method that made the predictions."
    if any(made.screen for model in results.models for made in model.by_split.values()):
        caption += (
            " The screen samples only cells whose plain score reaches its threshold. The audit counts the dense "
            "detections that it keeps with the same masks, at every cached number of passes, on a few frames that "
            "had no part in setting the threshold."
        )
    if not any(row[-1] for row in rows):
        caption += " Nothing fell back to another method."
    return trimmed(header, rows, caption, "the predictions do not say how they were made")


def _fallback(made: Provenance, asked: str | None) -> str:
    if made.method == "dense" and made.screen:
        return "no screen passed the audit, so every cell was sampled"
    if made.screen and made.screen.get("threshold") == 0:
        return "no screen was shown to be both safe and faster, so every cell was computed"
    if asked == "moments" and made.method == "sparse":
        return "moments needs element-wise subnet dropout, without logit noise, a full covariance or your own head"
    return ""


def training(results: Results) -> Table:
    columns = {"steps": "steps", "step kept": "best_step", "last fall in loss": "final_fall"}
    columns["objects out of reach"] = "uncovered_share"
    rows: list[Row] = [
        [f"{results.title(name)} {group}".strip(), *results.cells("training", name, "train", columns, group)]
        for group in results.distinct("training", "group")
        for name in results.distinct("training", "variant")
    ]
    caption = (
        "The step with the lowest validation loss is kept. The last fall is the share by which the final validation "
        f"loss lies below the best of the first three quarters of the steps; above {STILL_FALLING:g}, a model counts "
        "as under-trained. The last column is the share of objects that no anchor, or no query of a pretrained "
        "detector, overlaps enough to learn from."
    )
    return trimmed(["model", *columns], rows, caption, "no model was trained")


def replicates(results: Results) -> Table:
    rows: list[Row] = []
    for analysis, table in results.metrics.items():
        # A corruption's title names its main severity, and `severity` has rows for each.
        titles = {} if analysis == "severity" else results.names.model_dump() | results.splits
        means = table[table["metric"].str.endswith("_replicate_mean") & table["value"].notna()] if len(table) else table
        for row in means.itertuples():
            metric = row.metric.removesuffix("_replicate_mean")
            members = [name for name, model in results.variants.items() if (model.group or name) == row.variant]
            own = (results.cell(analysis, name, row.split, metric, row.group) for name in members)
            values = [cell.value for cell in own if cell.known]
            seeds, std = (
                Measured(results.cell(analysis, row.variant, row.split, f"{metric}_{part}", row.group).value)
                for part in ("seeds", "replicate_std")
            )
            what = row.variant, titles.get(row.split, row.split), plain(f"{metric} {row.group}".strip())
            extremes = (Measured(extreme(values, default=math.nan)) for extreme in (min, max))
            rows.append([*what, seeds, Measured(row.value, row.low, row.high), std, *extremes])
    if not rows:
        raise NothingToShow("no two variants share a group")
    caption = (
        f"From {MIN_SEEDS} seeds on, the interval is over seeds and frames; with fewer it is over frames alone. A "
        "group's difference from the baseline is taken from all the baseline's replicates, and a single replicate's, "
        "as in the last two columns, from the baseline itself."
    )
    return Table(["group", "split", "metric", "seeds", "mean", "SD over seeds", "lowest", "highest"], rows, caption)


def objects(results: Results) -> Table:
    rows = _counts(results.count, results.splits, "objects", results.distinct("accuracy", "group", "ap"))
    caption = "Labelled objects per class, without ignore regions. A class with few objects has an unsure AP."
    return trimmed(["class", *results.splits.values()], rows, caption, "no frame has labels", pinned=2)


def splits(results: Results) -> Table:
    names = results.distinct("data", "split", "frames")
    classes = results.distinct("data", "group", "boxes", ".+")
    rows = _counts(lambda *key: results.cell("data", "", *key), names, "boxes", classes)
    caption = "Every split in full. Inference may run on a random part of one."
    return trimmed(["class", *names], rows, caption, "only a pipeline has splits", pinned=2)


def _counts(
    count: Callable[[str, str, str], Measured], splits: Collection[str], metric: str, classes: list[str]
) -> list[Row]:
    keys = [("frames", "frames", ""), ("all objects", metric, ""), *((name, metric, name) for name in classes)]
    return [[name, *(count(split, *key) for split in splits)] for name, *key in keys]


def names(results: Results) -> Table:
    models = {name: results.variants[members[0]] for name, members in results.methods.items()}
    rows = [[results.method_title(name), name, words] for name, model in models.items() if (words := meaning(model))]
    if not rows:
        raise NothingToShow("the results do not say how they were made")
    return Table(["name", "key", "what it is"], rows, "Files and tables go by the key.")


def _in_words(own: dict[str, str], name: str, noun: str) -> str:
    return own.get(name) or f"the {noun} of {method_file(name).as_posix()}"


def meaning(model: Provenance) -> str:
    """What the model is, in words that follow "X is". Empty for another tool's single pass."""
    if model.read_from:
        return f"the results in {some(model.read_from, 3)}" + (", merged" if len(model.read_from) > 1 else "")
    if model.method is None:
        return f"{model.passes} passes of a detector, merged" if model.passes > 1 else ""
    parts = []
    if model.has_dropout:
        kind = _NOISES.get(model.noise) or f"noise by {method_file(model.noise).as_posix()}"
        kind += " of whole channels" if model.whole_channels else ""
        how = "in closed form" if model.method == "moments" else f"{model.passes} passes"
        parts.append(f"{100 * model.rate:g}% {kind}{_PLACES.get(model.dropout, '')} ({how})")
    if model.learns_box_std or model.loss != "nll":
        head = _in_words(_HEADS, model.head or "smooth_l1", "box head")
        parts.append(head if model.loss == "nll" else f"{head} (trained by {_in_words(_LOSSES, model.loss, 'loss')})")
    if model.chance:
        parts.append("a learned chance of being right as its score")
    if model.views > 1:
        parts.append(f"{model.views} mirrored or resized views of each image")
    if model.fusion != "nms":
        parts.append(_in_words(_FUSIONS, model.fusion, "fusion"))
    subject = "the detector"
    if model.outside and model.networks == 1:
        subject = f"the detector {str(model.initial_weights).partition(':')[0]}"
        return f"{subject} with {listed(parts)}" if parts else subject
    if model.networks > 1:
        subject = f"an ensemble of {model.networks} separately trained detectors"
    elif model.members > 1:
        parts.append(f"an ensemble of {model.members} such heads")
    return f"{subject} with {listed(parts)}" if parts else subject if model.networks > 1 else "the plain detector"
