"""What a variant's title stands for."""

from uqdet.data.detections.table import Provenance
from uqdet.report.blocks import NothingToShow, Table
from uqdet.report.results import Results
from uqdet.report.wording import listed

_PLACES = {"backbone": " in the backbone", "subnets": " in the class and box subnets", "decoder": " in the decoder"}
_HEADS = {
    "laplace": "a learned Laplace distribution of each box side",
    "gaussian": "a learned Gaussian distribution of each box side",
    "full_gaussian": "a learned Gaussian distribution of all four box sides together",
}
_FUSIONS = {"cluster": "overlapping boxes averaged", "bayesod": "overlapping boxes fused by their variances"}


def names(results: Results) -> Table:
    models = {name: results.variants[members[0]] for name, members in results.methods.items()}
    rows = [[results.method_title(name), name, words] for name, model in models.items() if (words := meaning(model))]
    if not rows:
        raise NothingToShow("the results do not say how they were made")
    return Table(["name", "key", "what it is"], rows, "Files and tables go by the key.")


def meaning(model: Provenance) -> str:
    """To follow "X is". Empty for another tool's single pass, of which nothing is known."""
    if model.method is None:
        return f"{model.passes} passes of a detector, merged" if model.passes > 1 else ""
    parts = []
    if model.has_dropout:
        kind = "dropout of whole channels" if model.whole_channels else "dropout"
        how = "in closed form" if model.method == "moments" else f"{model.passes} passes"
        parts.append(f"{100 * model.rate:g}% {kind}{_PLACES.get(model.dropout, '')} ({how})")
    if model.head in _HEADS:
        parts.append(_HEADS[model.head] + ", trained by the energy score" * (model.loss == "energy"))
    parts += ["a learned chance of being right as its score"] * model.chance
    parts += [f"{model.views} mirrored or resized views of each image"] * (model.views > 1)
    parts += [_FUSIONS[model.fusion]] if model.fusion in _FUSIONS else []
    subject = "the detector"
    if model.networks > 1:
        subject = f"an ensemble of {model.networks} separately trained detectors"
    elif model.members > 1:
        parts.append(f"an ensemble of {model.members} such heads")
    return f"{subject} with {listed(parts)}" if parts else subject if model.networks > 1 else "the plain detector"
