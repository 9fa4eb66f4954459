"""The report's tables."""

from uqdet.pixels.analysis import papers
from uqdet.pixels.analysis.measures import KINDS, RANKINGS, SCALED_GROUP
from uqdet.pixels.analysis.run import MAIN_METRIC, SUMMARY
from uqdet.pixels.report.results import HEADINGS, MEANINGS, RANKING_NAMES, UNCERTAINTIES, PixelResults
from uqdet.report.blocks import NothingToShow, Row, Table
from uqdet.report.sections.claims import verdicts
from uqdet.report.tabular import trimmed
from uqdet.report.wording import listed, worst
from uqdet.stats.estimate import MIN_SEEDS, Measured


def claims(results: PixelResults) -> Table:
    seeds = "Intervals are over test images, and each model was trained once"
    if results.replicated:
        seeds = (
            "The column “for” gives the seeds that a verdict rests on. It says “these checkpoints” if a model has "
            f"fewer than {MIN_SEEDS}, and then the interval is over test images alone"
        )
    remark = (
        f"{seeds}: another seed may change a verdict on a small difference. The last column counts the test images "
        "that would settle a claim, if its value stays as it is."
    )
    return verdicts(results.claims, str, remark)


def accuracy(results: PixelResults) -> Table:
    metrics = SUMMARY[results.task]
    published = papers.ACCURACY.get(results.study, {}) if results.has_published_splits else {}
    rows: list[Row] = []
    for name in results.full:
        row: list[str | Measured] = [name, *(results.figure(name, metric) for metric in metrics)]
        if results.roles.is_lenet:
            row += [results.figure(name, metric, SCALED_GROUP) for metric in ("error", "nll")]
        rows.append(
            row + [Measured(each[papers.ROLES.index(results.roles.role_of(name))]) for each in published.values()]
        )
    header = ["variant", *(HEADINGS[metric] for metric in metrics)]
    if results.roles.is_lenet:
        header += ["error, scaled weights", "NLL, scaled weights"]
    header += [f"paper's {HEADINGS[metric]}" for metric in published]
    return trimmed(header, rows, f"Models with dropout average {results.passes} passes. {MEANINGS[results.task]}")


def differences(results: PixelResults) -> Table:
    baseline, metrics = results.statistics.baseline, SUMMARY[results.task]
    rows: list[Row] = [
        [name, *(results.figure(name, f"{metric}_minus_baseline") for metric in metrics)] for name in results.full
    ]
    caption = f"Each variant minus {baseline}, on the same resamples of the test images."
    if results.replicated and not results.replicated.keys() >= set(results.full):
        caption += f" A variant without replicates is compared with the model {baseline} alone."
    return trimmed(["variant", *map(HEADINGS.__getitem__, metrics)], rows, caption, "there is only one variant")


def seeds(results: PixelResults) -> Table:
    metrics = SUMMARY[results.task]
    rows: list[Row] = [
        [member, *(results.cell("results", member, "test", metric) for metric in metrics)]
        for members in results.replicated.values()
        for member in members
    ]
    caption = "Each model by itself, with its interval over test images."
    return trimmed(["model", *map(HEADINGS.__getitem__, metrics)], rows, caption)


def validation(results: PixelResults) -> Table:
    metrics = SUMMARY[results.task]
    rows: list[Row] = [[name, *(results.figure(name, each, split="val") for each in metrics)] for name in results.full]
    caption = "Choose settings by these figures, and keep the test split for the final ones."
    return trimmed(["variant", *map(HEADINGS.__getitem__, metrics)], rows, caption)


def class_iou(results: PixelResults) -> Table:
    classes = results.splits["test"].classes
    rows: list[Row] = [[each, *(results.figure(name, "iou", each) for name in results.full)] for each in classes]
    variant, caption = results.roles.richest, "Intersection over union, of all test pixels together."
    caption += worst(f"Under {variant}, it", {each: results.figure(variant, "iou", each) for each in classes})
    return trimmed(["class", *results.full], rows, caption)


def ranking(results: PixelResults) -> Table:
    rows: list[Row] = [
        [name, RANKING_NAMES[kind], results.figure(name, "drop_at_half", kind), results.figure(name, "ause", kind)]
        for name in results.full
        for kind in RANKINGS
    ]
    caption = (
        "The drop is how much lower the error is in the more certain half. AUSE is the area between a curve above and "
        "the best possible one, as a share of the whole error: 0 is a perfect ranking."
    )
    return trimmed(["variant", "ranked by", "drop at half", "AUSE"], rows, caption)


def less_data(results: PixelResults) -> Table:
    metric, rows = MAIN_METRIC[results.task], list[Row]()
    for full in results.full:
        for name in [*less, full] if (less := results.roles.on_less_data(full)) else []:
            facts = [results.figure(name, fact, split="train") for fact in ("images", "steps")]
            figures = [results.figure(name, metric), results.figure(name, metric, SCALED_GROUP)]
            rows.append(
                [name, *facts, *figures, *(results.figure(name, each) for each in ("nll", *KINDS, "aleatoric_learned"))]
            )
    header = ["variant", "training images", "steps", HEADINGS[metric], "error, scaled weights", "NLL", *KINDS]
    header.append("aleatoric as learned")
    caption = f"On the test split. {UNCERTAINTIES[results.task]}"
    if plain := [name for name, variant in results.roles.variants.items() if not variant.augment]:
        caption += f" Trained without mirrored or moved images: {listed(plain)}."
    return trimmed(header, rows, caption, "no variant is trained on a part of the data")


def other_data(results: PixelResults) -> Table:
    if "other" not in results.splits:
        raise NothingToShow("data.other names no other data set")
    metrics = [metric for kind in KINDS for metric in (kind, f"{kind}_over_test")]
    rows: list[Row] = [
        [name, *(results.figure(name, each, split="other") for each in metrics)] for name in results.full
    ]
    caption = (
        f"Means over {len(results.splits['other'])} images of the other data set, and their ratios to the means over "
        "the test images. Both take in all pixels, since the other images have no labels."
    )
    return trimmed(["variant", *(metric.replace("_", " ") for metric in metrics)], rows, caption)
