"""Box errors against predicted SDs."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from uqdet.core.families import family_named
from uqdet.metrics.box_scores import NO_MATCHES
from uqdet.report.blocks import NothingToShow, Plot, Table
from uqdet.report.panels import GUIDE, Look, diagonal, lines, logarithmic, panels, split_panels, variant_key
from uqdet.report.results import Results
from uqdet.report.tabular import per_slice, per_variant
from uqdet.report.wording import sides, spread
from uqdet.tables.provenance import Provenance

NO_BOX_STD = "no detector gives box SDs for a matched detection"
_AXES = {"residual": "side error, pixels", "std": "predicted SD, pixels", "normalised": "side error / predicted SD"}
_FAMILY_TITLES = {"laplace": "Laplace", "gaussian": "normal"}
_DASHES = ("--", ":", "-.", (0, (6, 2, 1, 2, 1, 2)), (0, (9, 3)))


def coverages(results: Results, analysis: str) -> dict[str, str]:
    """The heading and the metric of each level that is reported."""
    metrics = results.distinct(analysis, "metric", r"coverage[\d.]+")
    return {f"{metric.removeprefix('coverage')}% coverage": metric for metric in metrics}


def box_coverage(results: Results, analysis: str) -> dict[str, str]:
    """The same for all four sides at once, at the last level."""
    return {f"{name} per box": f"{metric}_per_box" for name, metric in list(coverages(results, analysis).items())[-1:]}


def residuals(results: Results) -> Plot:
    points = results.curve("residuals", NO_MATCHES)
    having = set(points.loc[points["group"] == "std", "variant"])
    kinds = {name: _origin(model) for name, model in results.variants.items() if name in having}
    if having:
        points = points[points["variant"].isin(list(kinds))]
    rows = points.groupby(points["variant"].map(lambda name: f"SD {kinds[name]}" if having else ""), sort=False)
    parts = [(title, group, own) for title, row in rows for group, own in row.groupby("group", sort=False)]
    densities = _unit_looks(results.variants[name].box_family for name in kinds) if having else {}
    key = variant_key(results, points["variant"])
    key |= {f"unit {_FAMILY_TITLES.get(name) or name.partition('@')[0]}": look for name, look in densities.items()}
    figure, axes = panels([title for title, _, _ in parts], "", "density", key, height=2.2)
    for panel, (_, group, own) in zip(axes, parts, strict=True):
        panel.set_xlabel(_AXES[group])
        if group == "normalised":
            lines(panel, results, own.assign(density=own["density"].where(own["density"] > 0)), "value", "density")
            _unit_densities(panel, densities)
        else:
            lines(panel, results, own, "value", "density")
            panel.set_ylim(bottom=0)
    caption = f"All four sides of the matched boxes on {results.names.test}."
    if having:
        caption += " Where the SDs are right, the last column, on a log scale, follows a unit density."
    cells = results.across("regression", "test", "normalised_std")
    return Plot(figure, caption + sides("The SD of error / predicted SD, which should be 1,", cells, 1))


def _origin(model: Provenance) -> str:
    sampled = f"from {' and '.join(model.sampled_by)}" if model.sampled_by else ""
    if model.learns_box_std:
        return f"learned, plus that {sampled}" if sampled else "learned"
    return sampled or "as given"


def _unit_looks(stated: Iterable[str | None]) -> dict[str, Look]:
    """A line style for the Laplace and the normal distribution, and for each other family that a variant states."""
    families = dict.fromkeys([*_FAMILY_TITLES, *filter(None, stated)])
    return {
        name: {"color": "black", "linestyle": dashes, "linewidth": 1}
        for name, dashes in zip(families, cycle(_DASHES), strict=False)
    }


def _unit_densities(panel: Axes, looks: dict[str, Look]) -> None:
    z = np.linspace(-6, 6, 121)
    for name, look in looks.items():
        panel.plot(z, np.exp(-family_named(name).nll(z, np.ones_like(z))), **look)
    panel.set_ylim(5e-4, 2)
    logarithmic(panel, panel.yaxis)


def interval_coverage(results: Results) -> Plot:
    points = results.curve("interval_coverage", NO_BOX_STD)
    figure, parts = split_panels(
        results, points, "level of the central interval", "share of sides covered", {"perfect": GUIDE}
    )
    for panel, own in parts:
        diagonal(panel)
        lines(panel, results, own, "level", "coverage")
    finding = spread(
        f"At the 90% level on {results.names.test}, coverage", results.across("regression", "test", "coverage90")
    )
    finding += spread("For all four sides at once, it", results.across("regression", "test", "coverage90_per_box"))
    return Plot(figure, "Below the diagonal the intervals are too narrow, and above it too wide." + finding)


def box_scores(results: Results) -> Table:
    metrics = {"matches": "matches", "mean error, px": "mean_error", "mean SD, px": "mean_std"}
    metrics |= {"SD of error / SD": "normalised_std", "NLL": "nll", **coverages(results, "regression")}
    metrics |= {**box_coverage(results, "regression"), "largest gap to a level": "worst_coverage_gap"}
    metrics |= {"interval calibration error": "interval_calibration_error", "energy score, px": "energy_score"}
    caption = (
        "NLL and coverage are per side, in pixels, under each model's own family; dropout alone is read as Gaussian. "
        "Per box, all four sides must be covered, which is rarer than the level. "
        "NLL, interval calibration error and energy score: lower is better."
    )
    return per_variant(results, "regression", metrics, caption)


def box_baselines(results: Results) -> Table:
    columns = {"NLL of the size baseline": ("nll", "size_baseline"), "NLL minus it": ("nll_minus_size_baseline", "")}
    columns |= {f"its {name}": (metric, "size_baseline") for name, metric in coverages(results, "regression").items()}
    columns["NLL as Gaussian minus as Laplace"] = "nll_gaussian_minus_laplace", ""
    references = results.distinct("regression", "group", "nll_minus_reference")
    columns |= {f"NLL minus {results.title(name)}'s": ("nll_minus_reference", name) for name in references}
    for loose in results.distinct("regression", "group", "matches", "iou:.*"):
        at = f"IoU {loose.removeprefix('iou:')}:"
        columns |= {f"{at} NLL": ("nll", loose), f"{at} SD of error / SD": ("normalised_std", loose)}
        columns[f"{at} as Gaussian minus as Laplace"] = "nll_gaussian_minus_laplace", loose
        columns |= {
            f"{at} {name}": (metric, loose) for name, metric in list(coverages(results, "regression").items())[-1:]
        }
        columns |= {
            f"{at} NLL minus {results.title(name)}'s": ("nll_minus_reference_loose", name) for name in references
        }
    caption = (
        "The size baseline's SD is a fitted share of the box's width or height. Two models are compared on the objects "
        "that both match. The two families are compared on one model's errors, each with a scale fitted on other "
        "frames. The usual match cuts off large errors, and the looser one keeps them."
    )
    cells = results.across("regression", "test", "nll_minus_size_baseline")
    return per_variant(
        results,
        "regression",
        columns,
        caption + sides(f"On {results.names.test}, NLL minus the size baseline's", cells),
    )


def covariance(results: Results) -> Table:
    reason = "no variant states how its sides vary together"
    if not results.distinct("regression", "variant", "joint_nll_minus_diagonal"):
        raise NothingToShow(reason)
    columns = {"joint NLL": ("joint_nll", ""), "minus with independent sides": ("joint_nll_minus_diagonal", "")}
    for pair in ("left-right", "top-bottom"):
        columns |= {f"{pair}: {kind}": (f"{kind}_correlation", pair) for kind in ("stated", "observed")}
    caption = (
        "The joint NLL is per box. Below 0 in the next column, a model's correlations improve on its own variances "
        "alone. The observed correlation is that of the errors, each divided by its SD."
    )
    return per_variant(results, "regression", columns, caption, reason)


def label_noise(results: Results) -> Table:
    groups = {
        "in pixels": "pixels",
        "relative to size": "relative",
        "given size": "given_size",
        "of size alone": "size_baseline",
    }
    columns = {name: ("noise_correlation", group) for name, group in groups.items()}
    caption = (
        "Rank correlation of the predicted SD with the noise that the labels were given. Large boxes have more of "
        "both, "
        'so "given size" is the strict test.'
    )
    return per_variant(results, "regression", columns, caption, "it takes box SDs, and labels whose noise is known")


def box_slices(results: Results) -> Table:
    metrics = {"NLL": "nll", **dict(list(coverages(results, "regression").items())[-1:]), "mean SD, px": "mean_std"}
    groups = results.distinct("regression", "group", "mean_std", "(?!iou:|size_baseline$).+")
    caption = (
        "By side, class, object size, frame attribute and occlusion. Coverage can be right overall and wrong in a "
        "slice."
    )
    return per_slice(results, "regression", metrics, groups, caption)
