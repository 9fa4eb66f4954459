"""Which variant stands for which of the papers' models. Their settings decide it, not their names."""

from collections.abc import Mapping
from dataclasses import dataclass

from uqdet.core.params import Params
from uqdet.pixels.analysis.papers import ROLES
from uqdet.pixels.models.params import Variant, Variants
from uqdet.pixels.studies import task_of

QUARTER = 0.25


@dataclass(frozen=True)
class Roles:
    variants: Mapping[str, Variant]
    """The variants without their replicates."""
    rates: Mapping[str, float]
    """Each variant's dropout rate."""
    is_lenet: bool
    members: Mapping[str, list[str]]
    """By variant: itself, and then its replicates."""

    @classmethod
    def of(cls, params: Params) -> "Roles":
        entries = params.get("variants", Variants)
        variants = {
            name: each.model_copy(update={"group": None})
            for name, each in entries.items()
            if each.group in (None, name)
        }
        members = {
            name: [name, *(other for other, each in entries.items() if each.group == name != other)]
            for name in variants
        }
        rates = {name: params.get(variant.rate, float) for name, variant in variants.items()}
        return cls(variants, rates, task_of(params) == "classification", members)

    @property
    def groups(self) -> dict[str, str]:
        """Every model's variant. Replicates come last, so that adding them changes no variant's colour."""
        replicates = {member: name for name, members in self.members.items() for member in members}
        return {name: name for name in self.variants} | replicates

    @property
    def richest(self) -> str:
        """The variant that stands for all in pictures: the one with the most kinds of uncertainty."""
        names = (self.full(role) for role in ("combined", "epistemic", "aleatoric", "baseline", "all", "ip", "none"))
        return next(filter(None, names), next(iter(self.variants)))

    def role_of(self, name: str) -> str:
        """`baseline`, `aleatoric`, `epistemic` or `combined`; for LeNet `none`, `ip` or `all`."""
        variant, has_dropout = self.variants[name], self.rates[name] > 0
        if self.is_lenet:
            return variant.sites if has_dropout else "none"
        return ROLES[variant.aleatoric + 2 * has_dropout]

    def full(self, role: str) -> str | None:
        """The first variant of that role that is trained in full."""
        return next((name for name, each in self.variants.items() if each.is_full and self.role_of(name) == role), None)

    def on_less_data(self, full: str) -> list[str]:
        """The variants that differ from `full` only in their data and their steps, the least trained first."""
        own = self.variants[full]
        alike = own.model_dump(include={"fraction", "length", "augment"})
        names = [
            name for name, each in self.variants.items() if each.fraction < 1 and each.model_copy(update=alike) == own
        ]
        return sorted(names, key=lambda name: (self.variants[name].fraction, self.variants[name].length))

    def on_a_quarter(self, role: str) -> str | None:
        """The variant that differs from the role's full one only in having a quarter of the data."""
        if (full := self.full(role)) is None:
            return None
        wanted = self.variants[full].model_copy(update={"fraction": QUARTER})
        return next((name for name, each in self.variants.items() if each == wanted), None)

    def short_and_long(self, role: str) -> tuple[str, str] | None:
        """Two variants on a quarter of the data that differ only in their length, if possible without augmentation."""
        names = self.on_less_data(full) if (full := self.full(role)) else []
        for augment in (False, True):
            own = [
                name
                for name in names
                if (self.variants[name].fraction, self.variants[name].augment) == (QUARTER, augment)
            ]
            if own and self.variants[own[0]].length < self.variants[own[-1]].length:
                return own[0], own[-1]
        return None

    def compared_with(self, name: str) -> set[str]:
        """What the claims compare a variant on less data with: the full one, and its shorter or longer twin."""
        fulls = [full for full, each in self.variants.items() if each.is_full and name in self.on_less_data(full)]
        pair = self.short_and_long(self.role_of(name)) or ()
        return {*fulls, *(pair if name in pair else ())}
