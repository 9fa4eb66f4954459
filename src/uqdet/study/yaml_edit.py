"""Writing new values into a YAML file, with its comments and the text of its unchanged values kept."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarToken

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_text
from uqdet.core.yaml import load_yaml

Key = tuple[Any, ...]
"""`("data", "source")` for data.source."""
_NAMED = {("variants",), ("studies",), ("shifts",), ("autoencoder", "models")}
"""Mappings of params.yaml whose keys are names, which come and go."""


@dataclass(frozen=True)
class Entry:
    """How one key is written."""

    value: Any = None
    above: tuple[str, ...] = ()
    """The comments and blank lines before it."""
    beside: str = ""
    """The comment on its line."""
    lines: tuple[str, ...] = ()
    """Its text, without its indentation and `beside`. Of a block, only the key's line."""
    within: tuple[str, ...] = ()
    """The comments in its further lines."""
    is_block: bool = False
    """Whether it is a mapping with a line for each key. Those keys have entries of their own."""
    has_alias: bool = False


Layout = dict[Key, Entry]
"""The entry of the empty key holds the comments at the end of the file."""


def write_params(path: Path, values: dict[str, Any]) -> None:
    """Give the file these values. Its keys keep their order."""
    text = path.read_text(encoding="utf-8")
    write_text(path, dump(_in_order(values, load(text), ()), layout_of(text), path.name))


def load(text: str) -> Any:
    return load_yaml(text, "the file")


def layout_of(text: str) -> Layout:
    masked = list(text)  # with scalars blotted out, so that each # left in it starts a comment
    for token in YAML(typ="safe", pure=True).scan(text):
        if isinstance(token, ScalarToken):
            span = slice(token.start_mark.index, token.end_mark.index)
            masked[span] = re.sub(".", "x", text[span])
    lines = text.removesuffix("\n").split("\n")
    code = [line.partition("#")[0].rstrip() for line in "".join(masked).split("\n")]
    comments = [line[len(bare) :].strip() for line, bare in zip(lines, code, strict=False)]
    keys = list(_keys(YAML(typ="safe").compose(text), load(text), ()))

    layout, previous_end = {}, 0
    next_starts = [*(mark.line for _, mark, _, _ in keys[1:]), len(lines)]
    for (key, mark, value, is_block), next_start in zip(keys, next_starts, strict=False):
        start, indent = mark.line, " " * mark.column
        end = 1 + max(line for line in range(start, next_start) if code[line])
        own = [lines[start][: len(code[start])], *lines[start + 1 : end]]
        layout[key] = Entry(
            value,
            above=tuple(lines[previous_end:start]),
            beside=comments[start],
            lines=tuple(line.removeprefix(indent) for line in own),
            within=tuple(filter(None, comments[start + 1 : end])),
            is_block=is_block,
            has_alias=bool(re.search("[&*]", "".join(code[start:end]))),
        )
        previous_end = end
    return layout | {(): Entry(above=tuple(lines[previous_end:]) if keys else ())}


def dump(values: dict[str, Any], layout: Layout, name: str) -> str:
    """YAML text for `values`, laid out as `layout` says. `name` is the file's, for an error."""
    # An alias whose anchor has changed would change another value with it. Then all aliases are written out.
    for keeps_aliases in (True, False):
        text = "".join(f"{line}\n" for line in (*_lines(values, layout, (), keeps_aliases), *layout[()].above))
        with suppress(UqdetError):
            if load(text) == values:
                return text
    raise UqdetError(f"{name} cannot be rewritten without a change to a value. Write it as plain YAML, a key a line.")


def interleaved(first: Iterable[Any], second: Iterable[Any]) -> list[Any]:
    """The items of `first`, and each other item of `second` after the one that it follows there."""
    items, position = list(first), 0
    for item in second:
        if item not in items:
            items.insert(position, item)
        position = items.index(item) + 1
    return items


def _in_order(values: Any, before: Any, key: Key) -> Any:
    if not (isinstance(values, dict) and isinstance(before, dict)):
        return values
    names = values if key in _NAMED else interleaved(before, values)
    return {name: _in_order(values[name], before.get(name), (*key, name)) for name in names if name in values}


def _keys(node: Node, values: Any, parent: Key) -> Iterator[tuple[Key, Any, Any, bool]]:
    """Each key that starts a line: its path, its position, its value, and whether that is a block."""
    if _is_block(node):
        for (name, value), (key_node, value_node) in zip(values.items(), node.value, strict=True):
            # An alias has the node of its anchor, which lies further up.
            is_block = _is_block(value_node) and value_node.start_mark.line >= key_node.start_mark.line
            yield (*parent, name), key_node.start_mark, value, is_block
            if is_block:
                yield from _keys(value_node, value, (*parent, name))


def _is_block(node: Node) -> bool:
    return isinstance(node, MappingNode) and not node.flow_style and all(key.value != "<<" for key, _ in node.value)


def _lines(values: dict[Any, Any], layout: Layout, parent: Key, keeps_aliases: bool) -> Iterator[str]:
    indent = "  " * len(parent)
    for name, value in values.items():
        key = (*parent, name)
        entry, head = layout.get(key, Entry()), f"{_inline(name)}:"
        is_reusable = bool(entry.lines) and (keeps_aliases or not entry.has_alias)
        is_block = False
        yield from entry.above
        if is_reusable and not entry.is_block and entry.value == value:
            own = list(entry.lines)
        else:
            yield from (indent + comment for comment in entry.within)
            is_block = bool(value) and isinstance(value, dict) and (entry.is_block or not parent)
            if is_block:
                own = list(entry.lines) if is_reusable and entry.is_block else [head]
            elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
                own = [head, *(f"  - {_item(item)}" for item in value)]
            else:
                own = [f"{head} {_inline(value, in_brackets=False)}"]
        own[0] = f"{own[0]} {entry.beside}".rstrip()
        yield from (indent + line if line else "" for line in own)
        if is_block:
            yield from _lines(value, layout, key, keeps_aliases)
    for key, entry in layout.items():
        if key and key[:-1] == parent and key[-1] not in values:  # what stands above a removed key may be about others
            yield from filter(str.strip, entry.above)


def _item(item: Any) -> str:
    return _inline(item)[1:-1] if isinstance(item, dict) and len(item) == 1 else _inline(item)


def _inline(value: Any, in_brackets: bool = True) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(name)}: {_inline(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, str) and not (in_brackets and re.search(r"[][{},:?]", value)):
        with suppress(UqdetError):
            if load(f"key: {value}") == {"key": value}:
                return value
    return json.dumps(value, ensure_ascii=False, default=str)
