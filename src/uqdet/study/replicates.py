"""Rewriting params.yaml so that each model is trained with several seeds."""

import re
from collections.abc import Collection
from itertools import count, islice
from pathlib import Path
from typing import Any

from uqdet.core.errors import UqdetError, some
from uqdet.core.params import Params, read_yaml
from uqdet.core.variants import MODEL_KEYS, Ablations, Variant, Variants
from uqdet.pixels.analysis.roles import Roles
from uqdet.pixels.params import validate_params
from uqdet.stats.estimate import MIN_SEEDS
from uqdet.study.stages.fractions import full_model
from uqdet.study.stages.validation import validate_values
from uqdet.study.yaml_edit import write_params
from uqdet.training.params import Base

Entries = dict[str, dict[str, Any]]
"""`variants` or `studies`, as params.yaml holds them."""
_MOST_SEEDS = 100


def set_replicates(path: Path, seeds: int, names: Collection[str] = (), own_base: bool = False) -> list[str]:
    """Give each named model, or else each that is switched on, so many seeds. Returns lines for the user."""
    if seeds < 1:
        raise UqdetError(f"{seeds} seeds are too few. Give {MIN_SEEDS} or more, or 1 to remove the replicates.")
    if seeds > _MOST_SEEDS:
        raise UqdetError(f"that is too many seeds, as each trains every model again. Give at most {_MOST_SEEDS}.")
    values = read_yaml(path)
    params, is_of_pixels, notes = Params(values), "study" in values, []
    choose = _chosen_of_pixels if is_of_pixels else _chosen
    sections = choose(params, names, seeds)
    outside = [] if is_of_pixels else [name for name, own in params.get("variants", Variants).items() if own.is_outside]
    if outside and set(outside) >= set(
        names or (name for name, own in values["variants"].items() if not own.get("of"))
    ):
        raise UqdetError(
            f"the study does not train {some(names or outside)}, so a seed would change nothing. Add an entry for each "
            "training of your own, and give them the same `group`."
        )
    if own_base and is_of_pixels:
        raise UqdetError("--own-base: only a detection study has a base. Leave the option out.")
    if own_base and not params.get("base", Base).steps:
        raise UqdetError("--own-base: base.steps is 0, so no base is trained. Leave the option out, or set base.steps.")
    for section, chosen in sections.items():
        entries = values[section]
        trained = chosen - {
            _group(name, entries) for name, entry in entries.items() if entry.get("of") or name in outside
        }
        values[section] = _following_members(_with_seeds(entries, trained, seeds, own_base))
        if groups := [group for group in _groups(values[section]) if group in trained]:
            notes.append(f"{section}: {seeds} {'seeds' if seeds > 1 else 'seed'} for {', '.join(groups)}.")
    if 1 < seeds < MIN_SEEDS:
        notes.append(f"With fewer than {MIN_SEEDS} seeds, a verdict is still only for these checkpoints.")
    elif seeds > 1 and not own_base and not is_of_pixels:
        notes.append("The replicates share the base, so they vary in fine-tuning alone.")
    for name, entry in values["variants"].items():
        if len(entry.get("of", ())) > 1:
            notes.append(f"{name} stays one ensemble, and keeps its members: {', '.join(entry['of'])}.")
    validate = validate_params if is_of_pixels else validate_values
    validate(Params(values))
    write_params(path, values)
    return notes


def original_of(name: str, entries: Entries) -> str | None:
    """The entry that this command made `name` from, if it did."""
    match = re.fullmatch(r"(.+)_seed\d+", name)
    if match and match[1] in entries and _group(name, entries) == _group(match[1], entries):
        return match[1]
    return None


def _group(name: str, entries: Entries) -> str:
    return str(entries[name].get("group") or name)


def _groups(entries: Entries) -> list[str]:
    return list(dict.fromkeys(_group(name, entries) for name in entries))


def _chosen(params: Params, names: Collection[str], seeds: int) -> dict[str, set[str]]:
    """Choose the groups to replicate, by section. What a model is compared with needs as many seeds, so it is added."""
    validate_values(params)
    variants, studies = params.get("variants", Variants), params.get("studies", Ablations)
    for name in names:
        if name not in variants and name not in studies:
            raise UqdetError(f"there is no variant or study {name}. Choose from {', '.join([*variants, *studies])}.")
    wanted = set(names) or {
        *variants,
        *(name for name in studies if seeds == 1 or params.get(studies[name].switch, bool)),
    }
    wanted |= {variants[name].of[0] for name in wanted if name in variants and len(variants[name].of) == 1}
    if seeds > 1:
        wanted |= {full for name in wanted & set(studies) if (full := full_model(studies[name], studies, variants))}
        wanted |= {twin for name in wanted & set(variants) for twin in _backbone_twins(variants[name], variants)}
        wanted.add(params.get("statistics.baseline", str))
    return {
        section: {_group(name, params.values[section]) for name in wanted if name in params.values[section]}
        for section in ("variants", "studies")
    }


def _chosen_of_pixels(params: Params, names: Collection[str], seeds: int) -> dict[str, set[str]]:
    """As `_chosen`, in a study of segmentation, depth or classification."""
    roles, entries = Roles.of(params), params.values["variants"]
    for name in names:
        if name not in entries:
            raise UqdetError(f"there is no variant {name}. Choose from {', '.join(roles.variants)}.")
    wanted = {roles.groups[name] for name in names or entries if name in roles.groups}
    if seeds > 1:
        wanted |= {other for name in wanted for other in roles.compared_with(name)}
        baseline = params.get("statistics.baseline", str)
        wanted.add(roles.groups.get(baseline, baseline))
    return {"variants": wanted}


def _backbone_twins(variant: Variant, variants: Variants) -> list[str]:
    """The variants that have this one's subnet dropout in their backbone, which claim 11 compares it with."""
    twin = variant.model_dump(include=set(MODEL_KEYS)) | {"dropout": "backbone"}
    alike = [name for name, other in variants.items() if other.model_dump(include=set(MODEL_KEYS)) == twin]
    return alike if variant.dropout == "subnets" else []


def _with_seeds(entries: Entries, groups: Collection[str], seeds: int, own_base: bool) -> Entries:
    """Add or remove replicates until each of the `groups` has so many seeds.

    The first of a group stays as it is, and so is not trained again. Replicates that were written by hand, and those
    that an ensemble is made of, stay and count.
    """
    kept = {
        name: entry
        for name, entry in entries.items()
        if _group(name, entries) not in groups or not original_of(name, entries)
    }
    named = {member for entry in entries.values() if len(entry.get("of", ())) > 1 for member in entry["of"]}
    in_ensembles = named & entries.keys()
    result: Entries = {}
    for name, entry in kept.items():
        result[name], group = entry, _group(name, entries)
        members = [other for other in kept if _group(other, entries) == group]
        if group in groups and name == members[0]:
            taken = {kept[member].get("seed", 0) for member in members}
            free = (seed for seed in count(1) if seed not in taken and f"{name}_seed{seed}" not in kept)
            shared = {key: value for key, value in entry.items() if key != "own_base"} | {"group": group}
            needed = {entries[each].get("seed", 0) for each in in_ensembles if original_of(each, entries) == name}
            for seed in sorted(needed | set(islice(free, max(seeds - len(members), 0)))):
                result[f"{name}_seed{seed}"] = shared | {"seed": seed} | ({"own_base": True} if own_base else {})
    return result


def _following_members(entries: Entries) -> Entries:
    """Give each fusion of one variant a replicate for each replicate of that variant."""
    result: Entries = {}
    for name, entry in entries.items():
        is_fusion = len(entry.get("of", ())) == 1
        if not (is_fusion and original_of(name, entries)):
            result[name] = entry
            for member in entries if is_fusion else ():
                own = name + member.removeprefix(entry["of"][0])
                if original_of(member, entries) == entry["of"][0] and (own not in entries or original_of(own, entries)):
                    result[own] = entry | {"of": [member], "group": _group(name, entries)}
    return result
