"""Three-way merges of a study's files: the user's edits to what one release shipped, on top of the next release."""

import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from uqdet.study.yaml_edit import Entry, Key, Layout, interleaved

_ABSENT: Any = object()


def merge_text(old: str, own: str, new: str, keep_both: bool) -> str | None:
    """Merge a text file's lines. None if both sides changed the same lines, unless `keep_both`."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (("own", own), ("old", old), ("new", new)):
            Path(folder, name).write_bytes(text.encode())
        options = ["--union"] if keep_both else []
        command = ["git", "merge-file", "--stdout", *options, "own", "old", "new"]
        result = subprocess.run(command, cwd=folder, capture_output=True)
    return None if result.returncode else result.stdout.decode()


def merge_pipeline(old: Any, own: Any, new: Any, lost: list[Key], key: Key = ()) -> Any:
    """Merge the values of a dvc.yaml. Where both sides changed a value, the user's stays, if the stage can still run.

    The keys of the edits that could not be kept are added to `lost`.
    """
    if own in (old, new):
        return new
    if new == old or own is _ABSENT:
        return own
    is_other_stage = old is _ABSENT and key[:-1] == ("stages",)
    if new is _ABSENT or is_other_stage:
        lost.append(key)
        return new
    if key[-1:] == ("cmd",):
        commands = own if isinstance(own, list) else [own]
        if not (isinstance(old, str) and any(old in command for command in commands)):
            lost.append(key)
            return new
        commands = [command.replace(old, new) for command in commands]  # as in `nice OURS`
        return commands if isinstance(own, list) else commands[0]
    if isinstance(own, list) and isinstance(new, list):
        merged = merge_pipeline(_by_name(old), _by_name(own), _by_name(new), lost, key)
        return [name if options == {} else {name: options} for name, options in merged.items()]
    if isinstance(own, dict) and isinstance(new, dict):
        merged = {}
        for name in interleaved(new, own):
            before, mine, ours = (side.get(name, _ABSENT) for side in (old if isinstance(old, dict) else {}, own, new))
            merged[name] = merge_pipeline(before, mine, ours, lost, (*key, name))
        return {name: value for name, value in merged.items() if value is not _ABSENT}
    return own


def merge_layouts(old: Layout, own: Layout, new: Layout, values: dict[str, Any]) -> Layout:
    """The layout for the merged `values`: ours, but for the comments and the text that the user wrote."""
    layout = {}
    for key in own | new:
        value = values
        for name in key:
            value = value.get(name, _ABSENT) if isinstance(value, dict) else _ABSENT
        before, mine = old.get(key, Entry()), own.get(key, Entry())
        ours = new.get(key, mine)
        if value is _ABSENT and mine.above == before.above:
            continue
        is_rewritten = mine.lines != before.lines and not mine.has_alias
        text = mine if key in own and mine.value == value and (is_rewritten or ours.value != value) else ours
        above = ours.above if key not in own else _merge_comments(before.above, mine.above, ours.above)
        moved = ["  " * (len(key) - 1) + line for line in mine.within if line not in (*before.within, *text.within)]
        beside = ours.beside if key not in own or mine.beside == before.beside else mine.beside
        layout[key] = replace(text, above=(*above, *moved), beside=beside)
    return {(): Entry()} | layout


def _merge_comments(old: tuple[str, ...], own: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    if new == old:
        return own
    added = [line for line in own if line not in old and line not in new]
    return tuple(line for line in interleaved(new, own) if line in new or line in added)


def _by_name(items: Any) -> dict[str, Any]:
    """A list of dvc.yaml, whose items are names or `{name: options}`, as a mapping from each name to its options."""
    named: dict[str, Any] = {}
    for item in items if isinstance(items, list) else ():
        named |= item if isinstance(item, dict) else {item: {}}
    return named
