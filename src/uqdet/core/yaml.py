"""The one reader of YAML."""

from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent

from uqdet.core.errors import UqdetError

_MOST_LEVELS = 50
_MOST_REPEATED = 1_000_000
"""The characters that all aliases together may stand for."""


def load_yaml(text: str | bytes, where: object) -> Any:
    """YAML 1.2, as DVC reads it: `3e-05` is a number and `no` is text. `where` names the text in a message."""
    try:
        _require_bounded(text, where)
        return YAML(typ="safe").load(text)
    # The library lets Python's own errors through for a date or a tagged value that is none, and for a list as a key.
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        raise UqdetError(f"{where} is not valid YAML ({' '.join(str(error).split()):.300}). Correct it.") from None


def _require_bounded(text: str | bytes, where: object) -> None:
    """Refuse YAML that is too deep or expands too far, before it is built.

    Ten levels of ten aliases stand for ten billion items.
    """
    sizes: dict[str | None, float] = {}
    unfinished: list[tuple[str | None, float]] = []
    size = repeated = 0.0
    for event in YAML(typ="safe").parse(text):
        if isinstance(event, CollectionStartEvent):
            unfinished.append((event.anchor, size))
            sizes[event.anchor], size = float("inf"), size + 1  # an alias within its own anchor never ends
        elif isinstance(event, CollectionEndEvent):
            anchor, start = unfinished.pop()
            sizes[anchor] = size - start
        elif isinstance(event, ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += sizes[event.anchor]
        elif isinstance(event, AliasEvent):
            size, repeated = size + sizes.get(event.anchor, 0), repeated + sizes.get(event.anchor, 0)
        if len(unfinished) > _MOST_LEVELS:
            raise UqdetError(f"{where} is nested more than {_MOST_LEVELS} levels deep. Correct it.")
        if repeated > _MOST_REPEATED:
            raise UqdetError(
                f"{where} has aliases (*NAME) that stand for over {_MOST_REPEATED:,} characters. Use fewer of them."
            )
