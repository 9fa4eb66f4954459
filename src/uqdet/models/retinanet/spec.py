"""Everything about a RetinaNet but its weights."""

from uqdet.models.shared.params import RetinaNetParams
from uqdet.models.shared.spec import ModelSpec


class RetinaNetSpec(ModelSpec):
    model: RetinaNetParams
