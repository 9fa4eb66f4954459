"""Which models are replicates of one method."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from uqdet.data.detections.table import Provenance

_BUILD = {"dropout", "whole_channels", "rate", "head", "loss", "chance", "members", "networks", "views", "fusion"}


def build_of(model: Provenance) -> dict[str, object]:
    return model.model_dump(include=_BUILD)


def backbone_twin(model: Provenance, others: Iterable[Provenance]) -> str | None:
    """The first that is `model` with its dropout moved from the subnets to the backbone."""
    twin = build_of(model) | {"dropout": "backbone"}
    return next((other.name for other in others if model.dropout == "subnets" and build_of(other) == twin), None)


def members_by_group(groups: Mapping[str, str]) -> dict[str, list[str]]:
    """From each model's group. A model that is alone in its group goes by its own name, as its rows do."""
    members = defaultdict(list)
    for name, group in groups.items():
        members[group].append(name)
    return {group if len(names) > 1 else names[0]: names for group, names in members.items()}


def methods(models: Iterable[Provenance], baseline: str | None = None) -> dict[str, list[str]]:
    """The members of each group of replicates, and each other model by itself.

    Models that share a group but are built differently are no replicates, and stand alone. If the baseline is one
    of those then all do, since a group's differences are taken from the baseline's whole group.
    """
    by_name = {model.name: model for model in models}
    found: dict[str, list[str]] = {}
    for group, names in members_by_group({name: model.group or name for name, model in by_name.items()}).items():
        if all(build_of(by_name[name]) == build_of(by_name[names[0]]) for name in names):
            found[group] = names
        elif baseline in names:
            return {name: [name] for name in by_name}
        else:
            found |= {name: [name] for name in names}
    return found
