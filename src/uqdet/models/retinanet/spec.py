"""Everything about a RetinaNet but its weights."""

from uqdet.models.shared.params import RetinaNetParams
from uqdet.models.shared.spec import ModelSpec


class RetinaNetSpec(ModelSpec):
    model: RetinaNetParams
    anchor_offset: float = 0.5
    """Where in its cell an anchor is centred, in strides. It is 0 for weights from torchvision, which learned that."""
