"""YAML is parsed and written again for every stage, though hardly any of it changes. These remember what did not."""

import io
import re
from collections import OrderedDict
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

_load, _scan = YAML.load, YAML.scan
_dumped = {}


@lru_cache(512)
def _parsed(text):
    return _load(YAML(typ="safe"), text)


def load_once(yaml, text):
    """For `YAML.load`."""
    is_plain = yaml.typ == ["safe"] and not yaml.pure and isinstance(text, str | bytes)
    return deepcopy(_parsed(text)) if is_plain else _load(yaml, text)


@lru_cache(64)
def _tokens(text):
    return tuple(_scan(YAML(typ="safe", pure=True), text))


def scan_once(yaml, text):
    """For `YAML.scan`."""
    return iter(_tokens(text)) if yaml.typ == ["safe"] and yaml.pure and isinstance(text, str) else _scan(yaml, text)


class _LockRepresenter(SafeRepresenter):
    yaml_representers = SafeRepresenter.yaml_representers | {
        OrderedDict: SafeRepresenter.represent_dict,
        type(None): lambda self, _: self.represent_scalar("tag:yaml.org,2002:null", ""),
    }


def _dump_once(content):
    if (key := repr(content)) not in _dumped:
        yaml = YAML(typ="safe")
        yaml.default_flow_style = yaml.sort_base_mapping_type_on_output = False
        yaml.Representer = _LockRepresenter
        yaml.dump(content, text := io.StringIO())
        _dumped[key] = text.getvalue().replace(": \n", ":\n")
    return _dumped[key]


@contextmanager
def modify_lock(path, fs):
    """For DVC's `modify_yaml`. It gives the same dvc.lock, entry by entry."""
    path = Path(path)
    head, *entries = re.split(r"(?m)^(?=  \S)", path.read_text() if path.exists() else "")
    content = deepcopy(_parsed(head)) or {}
    if entries:
        content["stages"] = {name: stage for entry in entries for name, stage in _parsed(entry).items()}
    yield content
    entries = (
        _dump_once({"stages": dict([entry])}).removeprefix("stages:\n") for entry in content.pop("stages").items()
    )
    path.write_text("".join([_dump_once(content), "stages:\n", *entries]))
