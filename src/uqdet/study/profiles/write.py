"""Writing new values into params.yaml, with its comments kept."""

import io
import re
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from uqdet.core.files import write_text
from uqdet.study.profiles.draft import parent

_ENTRIES = ("variants", "studies", "autoencoder.models")
"""Mappings whose keys are names, which come and go."""


def write_params(path: Path, values: dict[str, Any]) -> None:
    yaml = YAML()
    yaml.width, yaml.preserve_quotes = 4096, True
    # Replicates share values, and `dvc exp run -S` cannot set a key behind a YAML alias.
    yaml.representer.ignore_aliases = lambda _: True
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    document = yaml.load(path)
    for key in _ENTRIES:
        if key.partition(".")[0] not in values:
            continue
        (before, leaf), (after, _) = parent(document, key), parent(values, key)
        if isinstance(before.get(leaf), CommentedMap) and after.get(leaf) and list(before[leaf]) != list(after[leaf]):
            _set_entries(before[leaf], after[leaf])
    _update(document, values)
    text = io.StringIO()
    yaml.dump(document, text)
    # ruamel holds a comment at its old column, which would let the previous profile show through.
    write_text(path, re.sub(r"(?<=\S) {2,}# ", " # ", text.getvalue()))


def _update(document: MutableMapping[str, Any], values: Mapping[str, Any]) -> None:
    """Change only what differs, in place, since comments hang on the existing nodes."""
    for key in [key for key in document if key not in values]:
        del document[key]
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(document.get(key), dict):
            _update(document[key], value)
        elif isinstance(value, list) and isinstance(document.get(key), list) and document[key]:
            if document[key] != value:
                document[key][:] = _on_one_line(value)
        elif key not in document or document[key] != value:
            document[key] = _on_one_line(value)


def _set_entries(section: CommentedMap, entries: Mapping[str, Any]) -> None:
    """These keys in this order. The comment above the next section hangs on the last entry, so it moves along."""
    closing = section.ca.items.pop(next(reversed(section), None), None)
    for key in [key for key in section if key not in entries]:
        del section[key]
    for key, value in entries.items():
        if key not in section:
            section[key] = _on_one_line(value)
        section.move_to_end(key)
    if closing is not None:
        section.ca.items[next(reversed(section))] = closing


def _on_one_line(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    node = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(map(_quoted, value))
    node.fa.set_flow_style()
    return node


def _quoted(item: Any) -> Any:
    """ruamel writes a URL in a one-line list without quotes, and its own fast parser then refuses the colon."""
    return DoubleQuotedScalarString(item) if isinstance(item, str) and (":" in item or "?" in item) else item
