"""Which models are replicates of one method."""

from collections import defaultdict
from collections.abc import Iterable

from uqdet.data.detections.table import Provenance

_BUILD = {"dropout", "whole_channels", "rate", "head", "chance", "members", "views"}


def build_of(model: Provenance) -> dict[str, object]:
    return model.model_dump(include=_BUILD)


def methods(models: Iterable[Provenance]) -> dict[str, list[Provenance]]:
    """Each group of replicates by its name, and each other model by its own.

    Models that share a group but are built differently are no replicates, and stand alone.
    """
    groups = defaultdict(list)
    for model in models:
        groups[model.group or model.name].append(model)
    found: dict[str, list[Provenance]] = {}
    for name, members in groups.items():
        alike = len(members) > 1 and all(build_of(member) == build_of(members[0]) for member in members)
        found |= {name: members} if alike else {member.name: [member] for member in members}
    return found
