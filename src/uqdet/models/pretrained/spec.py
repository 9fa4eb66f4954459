"""Everything about a pretrained detector but its weights."""

from typing import Any

from uqdet.models.shared.spec import ModelSpec


class PretrainedSpec(ModelSpec):
    config: dict[str, Any]
    """The published config.json."""
    processor: dict[str, Any]
    """The published preprocessor_config.json, with the image size that this model runs at."""
    own_outputs: dict[str, tuple[int, ...]]
    """For each class that the published model knows, its class outputs that stand for it."""
